//! Tries text that has several spellings for one value: the amounts of a `decimal` entry, and the fields
//! that a stock option names. A schema's own samples would hardly ever be two spellings of one value.

use std::collections::HashMap;

use canonhost_mapping::Pointer;
use canonhost_mapping::spelling::Notation;
use serde_json::Value;

use super::generator::locate;
use crate::release::Release;
use crate::sandbox::stock;

const AMOUNTS: [&str; 12] = [
    "10.50",
    "10.5",
    "10.500",
    "010.50",
    "10",
    "10.00",
    "0.00",
    "0.07",
    "-10.50",
    "10.505",
    "10.0000001",
    "90071992547409.93",
];

const INSTANTS: [&str; 7] = [
    "2031-01-01T00:30:00Z",
    "2031-01-01T00:30:00+00:00",
    "2031-01-01T00:30:00.000Z",
    "2031-01-01T01:30:00+01:00",
    "2030-12-31T19:00:00.000-05:30",
    "2031-01-01T00:30:00.25Z",
    "2031-01-01T02:30:00.250+02:00",
];

/// How many of a field's own samples are also tried in other spellings, and in how many each.
const RESPELLED_SAMPLES: usize = 8;
const SPELLINGS_PER_SAMPLE: usize = 3;

/// A field whose spellings are tried.
pub struct Spelled {
    at: Pointer,
    notation: Notation,
    /// The release's own canonicalizer is to merge its spellings.
    pub is_merged: bool,
}

/// `amounts` are the fields that a `decimal` entry of the step under trial reads.
pub fn fields_of(release: &Release, amounts: impl Iterator<Item = Pointer>) -> Vec<Spelled> {
    let notations = Notation::ALL.into_iter().filter(|_| stock::is_stock(&release.canonicalizer.plugin));
    let of_options = notations.flat_map(|notation| {
        let pointers = release.definition.option_pointers(notation.option());
        pointers.into_iter().map(move |at| Spelled { at, notation, is_merged: true })
    });
    let of_entries = amounts.map(|at| Spelled { at, notation: Notation::Decimal, is_merged: false });
    of_options.chain(of_entries).collect()
}

impl Spelled {
    pub fn is_at(&self, field: &Pointer) -> bool {
        self.at == *field
    }

    fn text_in<'a>(&self, document: &'a Value) -> Option<&'a str> {
        document.pointer(&locate(document, &self.at.0)?)?.as_str()
    }

    /// Adds to requests that differ only at this field. Those that it adds have yet to be validated.
    pub fn add_variants(&self, variants: &mut Vec<Value>) {
        let Some((base, place)) = variants.first().and_then(|it| Some((it.clone(), locate(it, &self.at.0)?))) else {
            return;
        };
        let fixed: &[&str] = match self.notation {
            Notation::Decimal => &AMOUNTS,
            Notation::Timestamp => &INSTANTS,
            Notation::IgnoreCase => &[],
        };
        let own = variants.iter().filter_map(|variant| self.text_in(variant)).take(RESPELLED_SAMPLES);
        let respelled: Vec<_> = own.flat_map(|text| self.notation.spellings(text).take(SPELLINGS_PER_SAMPLE)).collect();
        for text in fixed.iter().copied().chain(respelled.iter().map(String::as_str)) {
            let mut variant = base.clone();
            variant.pointer_mut(&place).into_iter().for_each(|value| *value = text.into());
            if !variants.contains(&variant) {
                variants.push(variant);
            }
        }
    }

    /// Two valid spellings of one value must get one fingerprint. `read` has each request with its canonical text.
    pub fn check_merged(&self, read: &[(&Value, String)]) -> Result<(), String> {
        let mut first_of_value = HashMap::new();
        for (text, canonical) in read.iter().filter_map(|(document, it)| Some((self.text_in(document)?, it))) {
            let Some(value) = self.notation.spellings(text).next() else { continue };
            let (first, first_canonical) = *first_of_value.entry(value).or_insert((text, canonical));
            if first_canonical != canonical {
                let standard: Vec<_> = self.notation.spellings(text).take(2).map(|it| format!("{it:?}")).collect();
                return Err(format!(
                    "`{}` cannot merge {first:?} and {text:?} at {}, since the schema allows no standard spelling of \
                     them; let it allow one, such as {}",
                    self.notation.option(),
                    self.at,
                    standard.join(" or ")
                ));
            }
        }
        Ok(())
    }

    /// The cure for a canonical request that is invalid at `pointer`, if this field's option made it so.
    pub fn cure(&self, document: &Value, pointer: &str) -> Option<String> {
        (self.is_merged && locate(document, &self.at.0)? == pointer).then(|| {
            format!(
                "`{}` heeds only `enum`, `const`, the lengths and a `pattern` without look-around, so say with those \
                 which spellings the field takes",
                self.notation.option()
            )
        })
    }
}

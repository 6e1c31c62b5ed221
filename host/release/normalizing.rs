//! Holds a canonicalizer of the author's own to its declaration: outside the pointers of `normalizes`, its document must
//! be the stock reading of the same request. The publish check samples requests, and this covers those that it missed.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock, OnceLock};

use canonhost_mapping::media::{self, Format};
use canonhost_mapping::schema::Place;
use canonhost_mapping::{Pointer, Segment, json};
use serde_json::{Value, json};

use super::{Configured, PluginError, ReadError, ReadRefusal, Release, RevisionSettings};
use crate::protocol::{CanonicalRequest, Code, Digest, InterpretError, Problem};
use crate::sandbox::{Body, Meter, Plugin, Request, stock};

pub const JSON: &str = "application/json";
pub const FORM: &str = "application/x-www-form-urlencoded";

pub static REFERENCE_SHA256: LazyLock<Digest> = LazyLock::new(|| Digest::of(stock::REFERENCE));

pub struct Declaration {
    normalizes: BTreeSet<Pointer>,
    raw_media_types: BTreeSet<String>,
    reference: Arc<Plugin>,
    /// The reference, configured on first use for JSON and for forms.
    configured: [OnceLock<Configured>; 2],
}

impl Declaration {
    /// `None` for a release that is held to nothing.
    pub fn of(settings: &RevisionSettings, reference: Arc<Plugin>) -> Option<Self> {
        let (normalizes, raw_media_types) = (settings.normalizes.clone()?, settings.raw_media_types.clone());
        Some(Self { normalizes, raw_media_types, reference, configured: Default::default() })
    }

    fn reference_for(&self, release: &Release, format: Format) -> Result<&Configured, PluginError> {
        let (slot, media_types) = match format {
            Format::Json => (&self.configured[0], json!([JSON])),
            _ => (&self.configured[1], json!([FORM, "multipart/form-data"])),
        };
        if let Some(configured) = slot.get() {
            return Ok(configured);
        }
        let configured = release.configure_canonicalizer(&self.reference, &json!({ "media_types": media_types }));
        let configuration = configured.map_err(|error| match error {
            InterpretError::Refused(why) => PluginError::Schema(format!("the stock reading cannot be set up: {why}")),
            InterpretError::Failed(error) => error,
        })?;
        Ok(slot.get_or_init(|| Configured { plugin: self.reference.clone(), configuration }))
    }
}

impl Release {
    pub fn is_held_to(&self, settings: &RevisionSettings) -> bool {
        let held = self.declaration.as_ref().map(|it| (&it.normalizes, &it.raw_media_types));
        held == settings.normalizes.as_ref().map(|normalizes| (normalizes, &settings.raw_media_types))
    }

    #[must_use]
    pub fn held_to(&self, declaration: Option<Declaration>) -> Self {
        Self { declaration: declaration.map(Arc::new), ..self.clone() }
    }

    /// The same release with the stock canonicalizer for one format in place of its own.
    pub(super) fn with_stock_reading(&self, declaration: &Declaration, format: Format) -> Result<Self, PluginError> {
        Ok(Self { canonicalizer: declaration.reference_for(self, format)?.clone(), declaration: None, ..self.clone() })
    }

    /// `own` is what the release's canonicalizer made of `request`.
    pub(super) fn check_declaration(
        &self,
        meter: &mut Meter,
        mut request: Request,
        own: &CanonicalRequest,
    ) -> Result<(), ReadError> {
        let Some(declaration) = &self.declaration else { return Ok(()) };
        let format = match &mut request.body {
            Body::Absent | Body::Translated(_) => Some(Format::Json),
            Body::Sent(payload) => match Format::of(&payload.media_type) {
                Some(Format::Json) => {
                    payload.media_type = JSON.into();
                    Some(Format::Json)
                }
                Some(format) => Some(format),
                None if declaration.raw_media_types.contains(&media::base_type(&payload.media_type)) => None,
                None => return Err(self.untried_media_type(declaration)?),
            },
        };
        if format.is_none() {
            request.body = Body::Absent;
        }
        let reference = declaration.reference_for(self, format.unwrap_or(Format::Json))?;
        let stock = self.run_canonicalizer(meter, reference, &request)?;
        if stock.text == own.text && stock.volatile == own.volatile {
            return Ok(());
        }
        let (stock, own) = (self.with_volatile(&stock)?, self.with_volatile(own)?);
        // Only cases.json can speak for a body that the stock plugin does not read.
        let body = format.is_none().then(|| Pointer::default().key("body"));
        let Some(at) = self.departures(&stock, &own, declaration.normalizes.iter().chain(&body))?.pop_first() else {
            return Ok(());
        };
        // JSON was validated before any plugin ran. A form that is not valid as it was sent is the client's fault too.
        if let Some(body) = stock.get("body").filter(|_| format != Some(Format::Json)) {
            self.schema()?.check_body(body)?;
        }
        let how = format!("changes {at}, which `normalizes` does not list; correct the plugin, or declare it");
        Err(PluginError::Misbehaved(self.canonicalizer.plugin.id.clone(), how).into())
    }

    fn untried_media_type(&self, declaration: &Declaration) -> Result<ReadError, PluginError> {
        let wanted = match declaration.raw_media_types.is_empty() {
            true => self.media_type()?.to_owned(),
            false => Vec::from_iter(declaration.raw_media_types.iter().map(String::as_str)).join(" or "),
        };
        let detail = format!("Send the body with a Content-Type of {wanted}.");
        Ok(ReadError::Refused(ReadRefusal::Unsupported(Problem::new(Code::MediaTypeUnsupported, detail))))
    }

    /// Where two whole documents differ outside the declared pointers, as `normalizes` would name those places. They
    /// hold nothing of the request but the names that the schema has.
    pub(super) fn departures<'a>(
        &self,
        stock: &Value,
        own: &Value,
        declared: impl IntoIterator<Item = &'a Pointer>,
    ) -> Result<BTreeSet<Pointer>, PluginError> {
        let declared: Vec<_> = declared.into_iter().map(|pointer| pointer.0.as_slice()).collect();
        let mut walk = Walk { at: Pointer::default(), found: BTreeSet::new() };
        walk.compare([Some(stock), Some(own)], Some(self.schema()?.graph().root()), &declared);
        Ok(walk.found)
    }
}

struct Walk {
    at: Pointer,
    found: BTreeSet<Pointer>,
}

/// More than these would not help anyone to correct a plugin.
const MAX_DEPARTURES: usize = 20;

impl Walk {
    /// `declared` are the rests of the pointers that lead through this place.
    fn compare(&mut self, mut values: [Option<&Value>; 2], place: Option<Place<'_>>, declared: &[&[Segment]]) {
        // A part without parameters is the same as none.
        static NO_PARAMETERS: LazyLock<Value> = LazyLock::new(|| json!({}));
        if matches!(self.at.0.as_slice(), [Segment::Key(part)] if part != "body") {
            values = values.map(|part| part.or(Some(&NO_PARAMETERS)));
        }
        if declared.iter().any(|rest| rest.is_empty()) || self.found.len() >= MAX_DEPARTURES || values[0] == values[1] {
            return;
        }
        match values {
            [Some(Value::Object(one)), Some(Value::Object(other))] => {
                for key in one.keys().chain(other.keys().filter(|key| !one.contains_key(*key))) {
                    let (name, child) = match place.as_ref().and_then(|place| place.field(key)) {
                        Some(field) => (Segment::Key(key.clone()), Some(field)),
                        None => (Segment::Each, place.as_ref().and_then(Place::map_values)),
                    };
                    let declared = below(declared, &Segment::Key(key.clone()));
                    self.enter(name, [one.get(key), other.get(key)], child, &declared);
                }
            }
            [Some(Value::Array(one)), Some(Value::Array(other))] if one.len() == other.len() => {
                let (declared, elements) = (below(declared, &Segment::Each), place.and_then(|it| it.elements()));
                let mut inside = Self { at: self.at.clone(), found: BTreeSet::new() };
                for (one, other) in one.iter().zip(other) {
                    inside.enter(Segment::Each, [Some(one), Some(other)], elements.clone(), &declared);
                }
                match !inside.found.is_empty() && sorted(one) == sorted(other) {
                    true => _ = self.found.insert(self.at.clone()),
                    false => self.found.extend(inside.found),
                }
            }
            _ => _ = self.found.insert(self.at.clone()),
        }
    }

    fn enter(&mut self, name: Segment, values: [Option<&Value>; 2], place: Option<Place<'_>>, declared: &[&[Segment]]) {
        self.at.0.push(name);
        self.compare(values, place, declared);
        self.at.0.pop();
    }
}

fn below<'a>(pointers: &[&'a [Segment]], step: &Segment) -> Vec<&'a [Segment]> {
    let leading = pointers.iter().filter_map(|pointer| pointer.split_first());
    leading.filter(|(first, _)| *first == step || **first == Segment::Each).map(|(_, rest)| rest).collect()
}

fn sorted(elements: &[Value]) -> Vec<String> {
    let mut texts: Vec<_> = elements.iter().map(json::canonical).collect();
    texts.sort_unstable();
    texts
}

//! Reads `application/x-www-form-urlencoded` bodies with bracket nesting, typed by the schema.

use canonhost_mapping::form::{self, Types};

use crate::canonicalizer::{Refusal, Request, Setup, Stock};
use crate::{Fault, Value, media, parse_schema};

/// What `form@1.1.0` does. Past decoding, that is all that [`Stock`] does.
pub struct Form<'a> {
    pub stock: Stock,
    types: Types<'a>,
}

impl<'a> Form<'a> {
    pub fn configure(setup: &Setup) -> Result<Vec<u8>, String> {
        let schema = parse_schema(&setup.schema)?;
        Ok([Stock::configure_for(&schema, setup)?, Types::encode(&schema, "body")?].join(&b'\n'))
    }

    pub fn load(configuration: &'a [u8]) -> Self {
        let mut parts = configuration.splitn(2, |byte| *byte == b'\n');
        let stock = Stock::load(parts.next().unwrap_or_default());
        Self { stock, types: Types::strict(parts.next().unwrap_or_default()) }
    }

    pub fn read(&self, request: Request) -> Result<Value, Refusal> {
        self.stock.read_with(request, |payload| {
            if !media::is_form(&payload.media_type) {
                return Err(Refusal::UnsupportedMediaType("application/x-www-form-urlencoded in UTF-8".into()));
            }
            Ok(self.decode(&payload.bytes)?)
        })
    }

    pub fn decode(&self, body: &[u8]) -> Result<Value, Fault> {
        self.types.read(form::pairs(body)).map_err(|fault| fault.within("body"))
    }
}

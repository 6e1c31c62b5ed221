//! The stock canonicalizer for a route that takes JSON, forms, multipart forms or files, or several of them.

mod file;
mod multipart;

use canonhost_mapping::form::{self, Types};
use canonhost_mapping::media::{Accepted, Format};
use canonhost_mapping::schema::Schema;
use canonhost_sdk::canonicalizer::{Canonical, Description, Guest, Refusal, Request, Setup, Stock, export, parse_body};
use canonhost_sdk::serde_json::{self, Map};
use canonhost_sdk::{Value, json};

struct Content;
export!(Content);

impl Guest for Content {
    fn describe() -> Description {
        Description { name: "content".into(), version: env!("CARGO_PKG_VERSION").into() }
    }

    fn configure(setup: Setup) -> Result<Vec<u8>, String> {
        let text = |error: serde_json::Error| error.to_string();
        let accepted: Accepted = serde_json::from_str(&setup.options).map_err(text)?;
        if accepted.all().next().is_none() {
            return Err("list what the route takes in the option `media_types` or `binary_types`".into());
        }
        if let Some(other) = accepted.media_types.iter().find(|name| Format::of(name).is_none()) {
            return Err(format!("{other} is not JSON, a form or multipart/form-data, so list it in `binary_types`"));
        }
        let mut others: Map<String, Value> = serde_json::from_str(&setup.options).map_err(text)?;
        others.retain(|name, _| name != "media_types" && name != "binary_types");
        let schema = Schema::new(&json::parse(setup.schema.as_bytes()).map_err(|fault| fault.to_string())?);
        let has_forms = accepted.media_types.iter().any(|name| Format::of(name) != Some(Format::Json));
        let types = if has_forms { Types::encode(&schema, "body")? } else { Vec::new() };
        let stock = Stock::configure(&Setup { options: Value::from(others).to_string(), ..setup })?;
        Ok([serde_json::to_vec(&accepted).map_err(text)?, stock, types].join(&b'\n'))
    }

    fn canonicalize(configuration: Vec<u8>, request: Request) -> Result<Canonical, Refusal> {
        let mut parts = configuration.splitn(3, |byte| *byte == b'\n');
        let [accepted, stock, types] = [(); 3].map(|()| parts.next().unwrap_or_default());
        let accepted: Accepted = serde_json::from_slice(accepted).expect("the configuration comes from `configure`");
        let (stock, types) = (Stock::load(stock), Types::new(types));
        let document = stock.read_with(request, |payload| {
            let body = match accepted.format_of(&payload.media_type) {
                None => return Err(Refusal::UnsupportedMediaType(accepted.all().collect::<Vec<_>>().join(" or "))),
                Some(Format::Json) => return Ok(parse_body(&payload.bytes)?),
                Some(Format::Form) => types.read(form::pairs(&payload.bytes)),
                Some(Format::Multipart) => multipart::pairs(&payload.media_type, payload.bytes, &types)
                    .and_then(|pairs| types.read(pairs.into_iter().map(Ok))),
                Some(Format::Binary) => Ok(file::data_url(payload.media_type.as_bytes(), None, &payload.bytes).into()),
            };
            Ok(body.map_err(|fault| fault.within("body"))?)
        })?;
        Ok(stock.write(document))
    }
}

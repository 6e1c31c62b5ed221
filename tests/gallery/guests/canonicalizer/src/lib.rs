//! The stock canonicalizer, with one quirk. It reads JSON, or with `form:` or `lines:` before the quirk, another format.

mod mistakes;
#[path = "../../quirk.rs"]
mod quirk;

use canonhost_sdk::canonicalizer::{Body, Canonical, Description, Guest, Refusal, Request, Setup, export};
use canonhost_sdk::form::Form;
use canonhost_sdk::{Fault, Value};

struct Quirky;
export!(Quirky);

impl Guest for Quirky {
    fn describe() -> Description {
        Description { name: "quirky-json".into(), version: "1.0.0".into() }
    }

    fn configure(setup: Setup) -> Result<Vec<u8>, String> {
        let stock = Form::configure(&Setup { options: "{}".into(), ..setup.clone() })?;
        Ok(quirk::store(&setup.options, stock))
    }

    fn canonicalize(configuration: Vec<u8>, request: Request) -> Result<Canonical, Refusal> {
        let (quirk, stock) = quirk::load(&configuration);
        let (format, quirk) = quirk.split_once(':').unwrap_or(("json", quirk));
        if let Body::Sent(payload) = &request.body {
            quirk::fail_on_rare(quirk, &String::from_utf8_lossy(&payload.bytes));
        }
        let form = Form::load(stock);
        let mut document = match format {
            "form" => form.read(request)?,
            "lines" => form.stock.read_with(request, |payload| read_lines(&payload.bytes, quirk))?,
            _ => form.stock.read(request)?,
        };
        let is_rare = document.pointer("/body/note").is_some_and(|note| note == quirk::RARE);
        match (quirk, document.pointer_mut("/body/note")) {
            ("ignores-note", Some(_)) => _ = document["body"].as_object_mut().unwrap().remove("note"),
            ("lengthens-note", Some(note)) => *note = format!("{}!", note.as_str().unwrap()).into(),
            _ => {
                let mistake = quirk.strip_prefix("rarely-").filter(|_| is_rare).unwrap_or(quirk);
                document.get_mut("body").into_iter().for_each(|body| mistakes::make(mistake, body));
            }
        }
        let mut canonical = form.stock.write(document);
        match quirk {
            "ends-with-a-line-feed" => canonical.document.push('\n'),
            "writes-no-json" => _ = canonical.document.pop(),
            _ => {}
        }
        Ok(canonical)
    }
}

/// A format that no stock plugin reads: a line `name is text` for each field. It never looks at the media type.
fn read_lines(body: &[u8], quirk: &str) -> Result<Value, Refusal> {
    let text = String::from_utf8_lossy(body);
    let fields = text.lines().map(|line| line.split_once(" is ")).collect::<Option<Vec<_>>>();
    let fields = fields.ok_or_else(|| Fault::new("/body", "this is not a list of fields"))?;
    Ok(fields.into_iter().filter(|(name, _)| quirk != "forgets-currency" || *name != "currency").collect())
}

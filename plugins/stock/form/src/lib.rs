//! The stock canonicalizer for form-encoded bodies.

use canonhost_sdk::canonicalizer::{Canonical, Description, Guest, Refusal, Request, Setup, export};
use canonhost_sdk::form::Form;

struct FormPlugin;
export!(FormPlugin);

impl Guest for FormPlugin {
    fn describe() -> Description {
        Description { name: "form".into(), version: env!("CARGO_PKG_VERSION").into() }
    }

    fn configure(setup: Setup) -> Result<Vec<u8>, String> {
        Form::configure(&setup)
    }

    fn canonicalize(configuration: Vec<u8>, request: Request) -> Result<Canonical, Refusal> {
        let form = Form::load(&configuration);
        Ok(form.stock.write(form.read(request)?))
    }
}

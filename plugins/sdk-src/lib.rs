//! Write canonhost plugins in Rust.
//!
//! Implement [`canonicalizer::Guest`] or [`adapter::Guest`], and name the type in [`canonicalizer::export!`] or
//! [`adapter::export!`]. The stock behaviour is here as a library, in [`canonicalizer::Stock`] and
//! [`adapter::translate`], so that a plugin holds only what it does differently.

pub mod adapter;
#[cfg(target_arch = "wasm32")]
mod arena;
pub mod canonicalizer;
mod defaults;
pub mod form;
mod output;

pub use canonhost_mapping::{Direction, Fault, Pointer, json, media, schema};
pub use serde_json::{self, Value};

pub use self::output::print;

fn parse_schema(text: &str) -> Result<canonhost_mapping::schema::Schema, String> {
    let schema = json::parse(text.as_bytes()).map_err(|fault| format!("the schema: {fault}"))?;
    Ok(canonhost_mapping::schema::Schema::new(&schema))
}

fn encode(configuration: &impl serde::Serialize) -> Result<Vec<u8>, String> {
    serde_json::to_vec(configuration).map_err(|error| error.to_string())
}

/// Traps on bytes that `configure` did not write: that is a failure of the plugin, not a refusal of the request.
fn decode<T: serde::de::DeserializeOwned>(configuration: &[u8]) -> T {
    serde_json::from_slice(configuration).expect("the configuration comes from this plugin's `configure`")
}

//! `plugin new`, `build`, `run` and `test`, the tutorial and the example plugins.

mod examples;
mod plugin_test;
mod projects;
mod scaffold;
mod wasi;
pub mod work_dir;
mod xml;

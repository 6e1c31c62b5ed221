//! `plugin new`, `build`, `run` and `test`, the tutorial and the example plugins.

mod examples;
mod projects;
mod scaffold;
mod trying;
mod workshop;

//! The commands for writing releases and plugins. None of them needs a host.

pub mod build;
pub mod check;
pub mod diff;
pub mod draft;
pub mod scaffold;
pub mod trying;

pub use self::draft::init;

//! The commands for writing releases and plugins. None of them needs a host.

pub mod build;
pub mod check;
pub mod diff;
pub mod draft;
mod init;
mod local_project;
pub mod plugin_test;
pub mod scaffold;

pub use self::init::Init;

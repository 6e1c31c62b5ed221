//! The commands for writing releases and plugins. None of them needs a host.

pub mod build;
pub mod check;
pub mod diff;
pub mod draft;
mod init;
pub mod scaffold;
pub mod trying;
mod workbench;

pub use self::init::init;

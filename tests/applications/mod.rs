//! Applications that keep their own transaction.

mod examples;
pub mod install;
mod middleware;
mod moving;
mod process;
mod protocol;
pub mod session;
mod shop;
mod stacks;
pub mod tickets;

pub use process::Process;

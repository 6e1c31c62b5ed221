//! PostgreSQL as people have set it up: their roles, privileges, settings, locales and publications.

pub mod databases;
mod functions;
mod memory;
pub mod privileges;
mod sessions;

//! PostgreSQL as people have set it up: their roles, privileges, settings, locales and publications.

pub mod databases;
mod functions;
pub mod privileges;
mod sessions;

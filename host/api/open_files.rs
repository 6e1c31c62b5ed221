//! Keeps clients' connections from taking the file descriptors that the host needs to serve them.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::service::Settings;

/// For the listeners, the admin API, the database's other connections, some webhooks, plugins' files and the compiler.
const RESERVED: usize = 192;
const RESERVED_PER_WORKER: usize = 8;

/// Some systems refuse a soft limit as high as their hard one, which may be infinite.
const MAX_USEFUL: u64 = 1 << 20;

/// Raises the soft limit on open files, and gives the number of clients that each worker may then accept. Further clients
/// wait in the listener's backlog.
pub fn clients_per_worker(settings: &Settings) -> usize {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let (current, wanted) = (current.unwrap_or(MAX_USEFUL), maximum.unwrap_or(MAX_USEFUL).min(MAX_USEFUL));
    let is_raised = wanted > current && setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum }).is_ok();
    let limit = if is_raised { wanted } else { current.min(MAX_USEFUL) } as usize;
    let reserved = RESERVED + RESERVED_PER_WORKER * settings.workers + usize::from(settings.store.connections);
    // Each client's request may open a connection of its own to the service or a provider.
    (limit.saturating_sub(reserved) / 2 / settings.workers).max(1)
}

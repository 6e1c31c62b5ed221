//! A test application with a host beside it.

use serde_json::json;

use super::process::Process;
use super::session::ApplicationRole;
use super::stacks::{Application, Stack, TABLES};
use crate::gateway::setup::HASH_KEYS;
use crate::support::{Database, Engine, Host, Request, World};

/// No duplicate gives up on its first attempt, however slow the machine is.
const PATIENT: (&str, &str) = ("CANONHOST_DUPLICATE_WAIT", "100s");

pub struct Shop {
    pub application: Application,
    pub token: String,
    pub role: ApplicationRole,
    pub world: World,
}

impl Shop {
    /// `None` if the test has been reported as skipped.
    pub fn new(stack: Stack) -> Option<Self> {
        let (application, database) = (stack.install()?, Database::new(Engine::Postgres)?);
        database.script(TABLES);
        let world = World::with_host(Host::start_with(&database, &[HASH_KEYS, PATIENT]), database);
        let role = ApplicationRole::new(&world.database, "orders, calls");
        world.database.script(&format!("grant usage on all sequences in schema public to {}", role.name));
        let token = world.host.cli("token create --delegate").success().trim().to_owned();
        Some(Self { application, token, role, world })
    }

    /// With middleware that asks at `host_url`, if there is one.
    pub fn serve(&self, host_url: Option<&str>) -> Process {
        self.application.serve(&self.role.url(), host_url.map(|url| (url, self.token.as_str())))
    }

    /// The items that were written under this name, with or without a suffix, in order.
    pub fn written(&self, name: &str) -> Vec<String> {
        let items = format!("select item from orders where split_part(item, ':', 1) = '{name}' order by id");
        self.world.database.try_query(&items).unwrap().concat()
    }

    /// How often a handler has run, whether or not its writes were kept.
    pub fn runs(&self) -> usize {
        self.world.database.value("select last_value * is_called::int from handler_runs").parse().unwrap()
    }
}

/// By `alice`, with `name` as both its key and its item.
pub fn order(origin: &str, path: &str, name: &str) -> Request {
    Request::new("POST", origin, path).token("alice.1").key(name).body(json!({ "item": name }))
}

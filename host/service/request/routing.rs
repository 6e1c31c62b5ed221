//! Finds a request's operation and major, and whether the host or the service runs it.

use std::sync::Arc;

use crate::protocol::{Code, KeySpace, Problem, Record, ReleaseId, parse_major};
use crate::release::api::ApiSettings;
use crate::release::{Listed, Operation};
use crate::service::catalog::{ServedOperation, Snapshot};
use crate::service::head::Head;

/// A request's head, as one generation of the catalog sees it.
#[derive(Clone)]
pub struct RoutedRequest<'a> {
    pub head: &'a Head<'a>,
    pub catalog: &'a Snapshot,
    /// The operation whose route it has. Only a forwarded request can lack one.
    pub served: Option<&'a ServedOperation>,
    /// A release of the client's major. Only a forwarded request can lack one.
    pub client: Option<ReleaseId>,
    /// The version that it names, or else the API's default.
    pub version: Option<String>,
    /// The service runs it, and not the host.
    pub is_forwarded: bool,
}

/// The version that a request names, or else the API's default. Several count as one, which names no version.
pub fn named_version(api: &ApiSettings, head: &Head<'_>) -> Option<String> {
    let named = match &api.version.query {
        Some(name) => Some(head.query_values(name)).filter(|values| !values.is_empty()).map(|values| values.join(", ")),
        None => head.joined(api.version_header()),
    };
    named.or_else(|| api.version.default.clone())
}

/// A release of the major that `version` stands for on the request's route.
fn resolve_version(
    api: &ApiSettings,
    operation: &Operation,
    head: &Head<'_>,
    version: Option<&str>,
) -> Result<ReleaseId, Problem> {
    let (lineage, labels) = (&operation.lineage, &api.version.labels);
    let unknown = |known: &[String]| {
        Problem::new(Code::VersionUnknown, format!("Name a version that this route has: {}.", known.join(", ")))
    };
    let major = match version {
        None => None,
        Some(named) if labels.is_empty() => Some(
            parse_major(named)
                .ok_or_else(|| Problem::new(Code::VersionUnknown, "Name a major version, such as `2`."))?,
        ),
        Some(named) => {
            let majors = lineage.on_route(head.method, head.path()).map(|id| lineage[id].version.major);
            let usable = labels.get(majors.clone().min().unwrap_or(1).saturating_sub(1) as usize..).unwrap_or_default();
            // A label that is its major's number is named as a major without a label is, so that adding it breaks no retry.
            let by_number = parse_major(named)
                .filter(|major| (1..).zip(labels).any(|(own, label)| own == *major && *label == own.to_string()));
            let named = labels.iter().position(|label| label == named).map(|index| index as u64 + 1).or(by_number);
            Some(named.and_then(|named| majors.filter(|major| *major <= named).max()).ok_or_else(|| unknown(usable))?)
        }
    };
    lineage.resolve_major(head.method, head.path(), major)
}

/// The release that decides for a major: the one that reads its new keys, or else its highest.
fn leading_release(operation: &Operation, of: ReleaseId) -> &Listed {
    let (lineage, major) = (&operation.lineage, operation.lineage[of].version.major);
    &operation.releases[lineage.reader(major).or_else(|| lineage.standing(major).next()).unwrap_or(of)]
}

impl<'a> RoutedRequest<'a> {
    pub fn new(catalog: &'a Snapshot, head: &'a Head<'a>) -> Result<Self, Problem> {
        let (method, path) = (head.method, head.path());
        let Some(api) = catalog.api_settings() else {
            let major = head.major()?;
            let served = catalog.router.find(method, path)?;
            let client = Some(served.operation.lineage.resolve_major(method, path, major)?);
            return Ok(Self { head, catalog, served: Some(served), client, version: None, is_forwarded: false });
        };
        let this = Self {
            head,
            catalog,
            served: None,
            client: None,
            version: named_version(api, head),
            is_forwarded: api.service.is_some(),
        };
        let served = match catalog.router.find(method, path) {
            Err(_) if this.is_forwarded => return Ok(this),
            found => found?,
        };
        this.on_operation(api, served)
    }

    /// The same request as the operation of its key's record sees it, if a more exact route has taken its path since.
    pub(super) fn as_recorded(&self, record: &Record) -> Option<Self> {
        let name = record
            .pin
            .as_ref()?
            .operation
            .as_ref()
            .filter(|name| self.operation().is_some_and(|it| it.name != **name))?;
        let (api, served) = (self.catalog.api_settings()?, self.catalog.operations.get(name)?);
        served.operation.lineage.on_route(self.head.method, self.head.path()).next()?;
        self.clone().on_operation(api, served).ok()
    }

    fn on_operation(mut self, api: &ApiSettings, served: &'a ServedOperation) -> Result<Self, Problem> {
        let (operation, method, path) = (&served.operation, self.head.method, self.head.path());
        let client = resolve_version(api, operation, self.head, self.version.as_deref());
        let runs_on_host = |id| leading_release(operation, id).may_run_on_host();
        self.is_forwarded = api.service.is_some()
            && match &client {
                Ok(client) => !runs_on_host(*client),
                Err(_) => !operation.lineage.on_route(method, path).any(runs_on_host),
            };
        // A service has a default of its own, such as the one in the caller's account.
        let is_left_to_service = self.version.is_none() && api.version != Default::default();
        self.client = if self.is_forwarded { client.ok().filter(|_| !is_left_to_service) } else { Some(client?) };
        self.served = Some(served);
        Ok(self)
    }

    pub fn operation(&self) -> Option<&'a Arc<Operation>> {
        self.served.map(|served| &served.operation)
    }

    pub fn major(&self) -> Option<u64> {
        Some(self.operation()?.lineage[self.client?].version.major)
    }

    /// The release whose settings hold for this request.
    pub fn leading_release(&self) -> Option<&'a Listed> {
        Some(leading_release(self.operation()?, self.client?))
    }

    /// The request's operation and a release of its major, which any request that the host runs has.
    pub fn described(&self) -> Result<(&'a ServedOperation, ReleaseId), Problem> {
        self.served.zip(self.client).ok_or_else(Problem::route_unknown)
    }

    /// Refuses a request whose key would be in no key space.
    pub fn check_key_space(&self) -> Result<(), Problem> {
        match self.served.is_none() && self.catalog.key_space() == KeySpace::Operation {
            true => Err(Problem::route_unknown()),
            false => Ok(()),
        }
    }
}

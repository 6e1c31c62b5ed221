//! Finds the operation that a method and a path belong to.

use super::Operation;
use crate::protocol::{Code, Problem, Route};

/// `T` is whatever its owner keeps for an operation.
pub struct Router<T>(Vec<(Route, T)>);

impl<T: Clone> Router<T> {
    pub fn new<'a>(operations: impl Iterator<Item = (&'a Operation, T)>) -> Self {
        let mut routes = Vec::new();
        for (operation, target) in operations {
            routes.extend(operation.lineage.0.iter().map(|node| (node.route.clone(), target.clone())));
        }
        routes.dedup_by(|one, other| one.0 == other.0);
        Self(routes)
    }

    pub fn find(&self, method: &str, path: &str) -> Result<&T, Problem> {
        let on_path = || self.0.iter().filter(|(route, _)| route.matches_path(path));
        on_path().find(|(route, _)| route.method() == method).map(|(_, target)| target).ok_or_else(|| {
            let mut methods: Vec<_> = on_path().map(|(route, _)| route.method()).collect();
            methods.sort_unstable();
            methods.dedup();
            match methods.join(", ") {
                none if none.is_empty() => Problem::route_unknown(),
                allowed => Problem {
                    allow: Some(allowed.as_str().into()),
                    ..Problem::new(Code::MethodUnknown, format!("Use {allowed}."))
                },
            }
        })
    }
}

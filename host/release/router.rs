//! Finds the operation that a method and a path belong to.

use std::borrow::Cow;
use std::collections::HashMap;

use percent_encoding::percent_decode_str;

use super::Operation;
use crate::protocol::{Code, Problem, Route};

/// A tree of the routes' segments. `T` is whatever its owner keeps for an operation.
pub struct Router<T> {
    /// Those that end here.
    routes: Vec<(Route, T)>,
    after_literal: HashMap<Vec<u8>, Self>,
    after_parameter: Option<Box<Self>>,
}

impl<T> Default for Router<T> {
    fn default() -> Self {
        Self { routes: Vec::new(), after_literal: HashMap::new(), after_parameter: None }
    }
}

impl<T: Clone> Router<T> {
    pub fn new<'a>(operations: impl Iterator<Item = (&'a Operation, T)>) -> Self {
        let mut root = Self::default();
        for (operation, target) in operations {
            for route in operation.lineage.0.iter().map(|node| &node.route) {
                let end = route.segments().iter().fold(&mut root, |node, segment| match segment.literal() {
                    Some(text) => node.after_literal.entry(text.into()).or_default(),
                    None => node.after_parameter.get_or_insert_default(),
                });
                if !end.routes.iter().any(|(known, _)| known.is_equivalent(route)) {
                    end.routes.push((route.clone(), target.clone()));
                }
            }
        }
        root
    }

    /// Each route that matches a path, whatever its method.
    pub fn on_path(&self, path: &str) -> Vec<&(Route, T)> {
        let mut found = Vec::new();
        self.collect(path.split('/').skip(1), &mut found);
        found.retain(|(route, _)| route.matches_path(path));
        found
    }

    fn collect<'a, 'p>(&'a self, mut rest: impl Iterator<Item = &'p str> + Clone, found: &mut Vec<&'a (Route, T)>) {
        let Some(sent) = rest.next() else { return found.extend(&self.routes) };
        let literal = self.after_literal.get(&*Cow::<[u8]>::from(percent_decode_str(sent)));
        literal.into_iter().chain(self.after_parameter.as_deref()).for_each(|next| next.collect(rest.clone(), found));
    }

    pub fn find(&self, method: &str, path: &str) -> Result<&T, Problem> {
        let on_path = self.on_path(path);
        let matching = on_path.iter().filter(|(route, _)| route.method() == method);
        matching.min_by(|one, other| one.0.rank().cmp(&other.0.rank())).map(|(_, target)| target).ok_or_else(|| {
            let mut methods: Vec<_> = on_path.iter().map(|(route, _)| route.method()).collect();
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

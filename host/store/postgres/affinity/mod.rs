//! Which connection runs an effect.
//!
//! A server process compiles each function that it runs, and keeps that and its plans until it exits; not even
//! `discard all` frees them. So a connection runs only so many different ones, and an effect goes back to a connection
//! that has run it. Only a connection that has reached the limit is replaced, so new connections are rare even when
//! effects come at random.

#[cfg(test)]
mod tests;

use std::sync::atomic::{AtomicU64, Ordering};

/// A small effect's function takes up to 0.3 MB, so this keeps a server process to about 18 MB.
pub const MAX_FUNCTIONS: usize = 40;

/// Up to here, compiling a function once more is better than waking another thread for each of its calls.
const FEW_FUNCTIONS: usize = MAX_FUNCTIONS / 2;

/// One of an effect's functions in the database.
#[derive(Clone, Copy, PartialEq)]
pub struct FunctionId(u64);

impl FunctionId {
    pub fn unique() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// The functions that one connection has run.
#[derive(Default)]
pub struct CompiledFunctions(Vec<FunctionId>);

impl CompiledFunctions {
    pub fn insert(&mut self, function: FunctionId) {
        if !self.0.contains(&function) {
            self.0.push(function);
        }
    }
}

/// Positions are among the idle connections.
#[derive(Debug, PartialEq)]
pub enum Choice {
    Use(usize),
    Open,
    Replace(usize),
}

/// `idle` says of each idle connection whether it is this thread's own, and what it has run. The most recently used is
/// last. `has_room` says whether the pool may open one more.
pub fn choose<'a>(
    idle: impl DoubleEndedIterator<Item = (bool, &'a CompiledFunctions)> + ExactSizeIterator + Clone,
    function: Option<FunctionId>,
    has_room: bool,
) -> Choice {
    let all = || idle.clone().enumerate().map(|(position, (is_own, compiled))| (position, is_own, &compiled.0));
    let own = || all().rev().filter(|(_, is_own, _)| *is_own);
    // This thread's own connections answer without waking another, so it opens some while there is room.
    if idle.len() == 0 || (has_room && own().next().is_none()) {
        return Choice::Open;
    }
    let Some(function) = function else { return Choice::Use(own().next().map_or(0, |(position, ..)| position)) };
    let found = own()
        .find(|(.., compiled)| compiled.contains(&function))
        .or_else(|| own().find(|(.., compiled)| compiled.len() < FEW_FUNCTIONS))
        .or_else(|| all().find(|(.., compiled)| compiled.contains(&function)))
        .or_else(|| all().min_by_key(|(.., compiled)| compiled.len()).filter(|(.., it)| it.len() < MAX_FUNCTIONS));
    match found {
        Some((position, ..)) => Choice::Use(position),
        None if has_room => Choice::Open,
        None => Choice::Replace(0),
    }
}

//! What the end of a call to another service proves about the mutation.

use std::collections::BTreeSet;
use std::time::Duration;

/// The statuses with which a service says that it did nothing, unless its operator lists others.
pub const DEFAULT_NOT_EXECUTED: [u16; 4] = [401, 403, 425, 429];

/// What services answer while they are still working on an earlier try with the same key.
const STILL_WORKING: [u16; 2] = [409, 422];
const RETRY_HEADERS: [&str; 2] = ["transient-error", "stripe-should-retry"];

pub fn check_not_executed(statuses: &BTreeSet<u16>) -> Result<(), String> {
    match statuses.iter().find(|status| !(400..500).contains(*status) || **status == 408) {
        Some(status) => {
            Err(format!("{status} does not prove that nothing ran; give statuses from 400 to 499, but not 408"))
        }
        None => Ok(()),
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Proof {
    /// The answer is the mutation's outcome.
    Settled,
    /// Nothing ran, so the key is new again.
    NotExecuted,
    /// The mutation may or may not have run.
    InDoubt,
}

/// Judges a service's answer. `is_in_doubt` says whether this try or an earlier one has been in doubt; an answer that
/// turns a request away then says nothing about the try that may have run.
pub fn judge_answer<'a>(
    status: u16,
    header: impl Fn(&str) -> Option<&'a str>,
    not_executed: &BTreeSet<u16>,
    is_in_doubt: bool,
) -> Proof {
    let asks_for_retry =
        || RETRY_HEADERS.iter().any(|name| header(name).is_some_and(|value| value.eq_ignore_ascii_case("true")));
    match (not_executed.contains(&status), is_in_doubt) {
        _ if leaves_doubt(status) => Proof::InDoubt,
        (true, false) => Proof::NotExecuted,
        (true, true) => Proof::InDoubt,
        (false, true) if STILL_WORKING.contains(&status) || asks_for_retry() => Proof::InDoubt,
        (false, _) => Proof::Settled,
    }
}

/// Whether the status itself says that the mutation may or may not have run.
pub fn leaves_doubt(status: u16) -> bool {
    status == 408 || !(200..500).contains(&status)
}

/// Whether a try that starts now ends while a service that deduplicates for `window` still remembers one from
/// `doubtful_for` ago.
pub fn may_repeat(window: Option<Duration>, doubtful_for: Duration, timeout: Duration) -> bool {
    window.is_some_and(|window| doubtful_for + timeout.min(window / 2) < window)
}

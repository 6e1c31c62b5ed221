//! The memory that large bodies may take together while they arrive and are handled.
//!
//! No holder may have more than is left for the others. So one takes at most half, and however many hold on to unfinished
//! uploads, about as much as each of them has stays free.

use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::protocol::Scope;

const BUDGET_BYTES: usize = 256 << 20;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Holder {
    Scope(Scope),
    /// Where the body is read before its caller is known.
    Address(Option<IpAddr>),
}

#[derive(Clone, Default)]
pub struct BodyBudget(Arc<Mutex<Usage>>);

#[derive(Default)]
struct Usage {
    total_bytes: usize,
    by_holder: HashMap<Holder, usize>,
}

/// What one body has taken, which it gives back when it is dropped.
pub struct Reservation {
    budget: BodyBudget,
    holder: Holder,
    bytes: usize,
}

impl BodyBudget {
    pub fn reserve_for(&self, holder: Holder) -> Reservation {
        Reservation { budget: self.clone(), holder, bytes: 0 }
    }
}

impl Reservation {
    /// Whether the holder may have that much more.
    pub fn grow(&mut self, bytes: usize) -> bool {
        let usage = &mut *self.budget.0.lock();
        let held = usage.by_holder.get(&self.holder).copied().unwrap_or(0) + bytes;
        if held + usage.total_bytes + bytes > BUDGET_BYTES {
            return false;
        }
        usage.by_holder.insert(self.holder.clone(), held);
        usage.total_bytes += bytes;
        self.bytes += bytes;
        true
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if self.bytes == 0 {
            return;
        }
        let usage = &mut *self.budget.0.lock();
        usage.total_bytes -= self.bytes;
        if let Some(held) = usage.by_holder.remove(&self.holder).filter(|held| *held > self.bytes) {
            usage.by_holder.insert(self.holder.clone(), held - self.bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn greedy_holders_leave_room_for_another() {
        let budget = BodyBudget::default();
        let reserve = |last: u8| budget.reserve_for(Holder::Address(Some([10, 0, 0, last].into())));
        let take_all = |last| {
            let megabyte = || Some(reserve(last)).and_then(|mut it| it.grow(1 << 20).then_some(it));
            Vec::from_iter(std::iter::from_fn(megabyte))
        };
        let greedy = [1, 2, 3].map(take_all);
        assert_eq!(greedy.each_ref().map(Vec::len), [128, 64, 32]);
        assert!(reserve(4).grow(10 << 20));
        drop(greedy);
        assert_eq!(take_all(1).len(), 128);
        assert!(budget.0.lock().by_holder.is_empty());
    }
}

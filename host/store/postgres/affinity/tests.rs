use std::collections::VecDeque;

use rand::{RngExt, SeedableRng};

use super::*;

const CAPACITY: usize = 32;
const REQUESTS: usize = 20_000;

#[derive(Debug, Default)]
struct Counts {
    opened: usize,
    compiled: usize,
    on_another_thread: usize,
}

/// Two threads run effects at random, with so many under way at all times.
fn simulate(effects: u64, at_once: usize) -> Counts {
    let (mut random, mut counts) = (rand_chacha::ChaCha8Rng::seed_from_u64(1), Counts::default());
    let (mut idle, mut busy) = (Vec::<(usize, CompiledFunctions)>::new(), VecDeque::new());
    for request in 0..REQUESTS {
        let (thread, function) = (request % 2, FunctionId(random.random_range(0..effects)));
        let candidates = idle.iter().map(|(home, compiled)| (*home == thread, compiled));
        let (home, mut compiled) = match choose(candidates, Some(function), idle.len() + busy.len() < CAPACITY) {
            Choice::Use(position) => idle.remove(position),
            choice => {
                if let Choice::Replace(position) = choice {
                    idle.remove(position);
                }
                counts.opened += 1;
                (thread, CompiledFunctions::default())
            }
        };
        counts.compiled += usize::from(!compiled.0.contains(&function));
        counts.on_another_thread += usize::from(home != thread);
        compiled.insert(function);
        assert!(compiled.0.len() <= MAX_FUNCTIONS);
        busy.push_back((home, compiled));
        assert!(idle.len() + busy.len() <= CAPACITY);
        if busy.len() == at_once {
            idle.extend(busy.pop_front());
        }
    }
    counts
}

#[test]
fn a_few_effects_stay_on_their_threads_own_connections() {
    let counts = simulate(10, 12);
    assert_eq!((counts.opened, counts.compiled, counts.on_another_thread), (12, 120, 0));
}

#[test]
fn two_hundred_effects_at_random_settle_on_the_pools_connections() {
    let counts = simulate(200, 12);
    assert!(counts.opened <= CAPACITY, "{counts:?}");
}

#[test]
fn a_connection_is_replaced_only_after_it_has_run_its_limit() {
    for (effects, at_once, requests_per_connection) in [(200, 24, 200), (5_000, 12, MAX_FUNCTIONS)] {
        let counts = simulate(effects, at_once);
        assert!(counts.opened <= CAPACITY + counts.compiled / MAX_FUNCTIONS, "{counts:?}");
        assert!(counts.opened <= CAPACITY + REQUESTS / requests_per_connection, "{counts:?}");
    }
}

//! Reads what a run left in the database.

use std::time::{Duration, Instant};

use super::history::{History, Intent, Key, Outcome, Payment, PaymentKind, Record, SCOPES, now_ms};
use super::workload::payment_in_either_major;
use crate::support::{Database, Engine, eventually};

/// How long a host keeps the deliveries that it has taken, even if it dies.
const DELIVERY_LEASE_MS: i64 = 20_000;
const LONGEST_STALL: Duration = Duration::from_secs(30);

/// Waits for a count to reach zero, for as long as it keeps falling. What remains is the checker's business.
fn dwindle(count: impl Fn() -> usize) -> usize {
    let (mut lowest, mut since) = (count(), Instant::now());
    while lowest > 0 && since.elapsed() < LONGEST_STALL {
        std::thread::sleep(Duration::from_millis(100));
        let current = count();
        if current < lowest {
            (lowest, since) = (current, Instant::now());
        }
    }
    lowest
}

fn key(operation: &str, scope: &str, number: &str) -> Key {
    Key {
        number: number.parse().unwrap(),
        operation: PaymentKind::ALL.into_iter().find(|it| it.name() == operation).unwrap(),
        scope: SCOPES.iter().position(|it| *it == scope).unwrap(),
    }
}

/// Fills in the part of a history that the database holds, once the outbox has had its chance.
pub fn read(database: &Database) -> History {
    // Moves the deliveries' time on by one lease, rather than waiting for those of dead hosts to run out.
    let hasten = format!("update canonhost.deliveries set due_at_ms = due_at_ms - {DELIVERY_LEASE_MS}");
    eventually("the leases run out", || database.try_query(&hasten).ok());
    dwindle(|| database.count("(select 1 from canonhost_outbox union all select 1 from canonhost.deliveries) waiting"));

    let mut history = History::default();
    if database.engine == Engine::Postgres {
        history.advisory_locks = dwindle(|| database.count("pg_locks where locktype = 'advisory'"));
    }
    let body = database.either("cast(body as text)", "convert_from(body, 'UTF8')");
    // One statement, so one snapshot.
    let both = format!(
        "select operation, scope, key, release, at_ms, id, amount, gift from payments union all
         select operation, scope, key, release, created_at_ms, null, status, {body} from canonhost.records"
    );
    for row in database.try_query(&both).unwrap() {
        let [operation, scope, number, release, at_ms, id, amount_or_status, gift_or_body] = row.try_into().unwrap();
        let (key, at_ms) = (key(&operation, &scope, &number), at_ms.parse().unwrap());
        if let Ok(id) = id.parse() {
            let intent = Intent { amount: amount_or_status.parse().unwrap(), gift: gift_or_body == "true" };
            history.payments.push(Payment { key, id, intent, release, at_ms });
        } else {
            let outcome = match &*amount_or_status {
                "402" => Outcome::Declined,
                _ => Outcome::Paid(payment_in_either_major(&gift_or_body).unwrap()),
            };
            history.records.push(Record { key, outcome, release, at_ms });
        }
    }
    History { read_ms: now_ms(), ..history }
}

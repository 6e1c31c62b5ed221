//! The operations under test, and the orders that clients send to them.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde_json::json;

use super::history::{BRIEF_RETENTION_MS, Intent, Key, Order, PaymentKind, SCOPES};
use crate::support::Engine;
use crate::support::project::{Spec, object};

pub const VERSIONS: [&str; 3] = ["1.0.0", "1.1.0", "2.0.0"];
pub const TOPIC: &str = "paid";

/// So many calls in a row go for one key, and so race each other.
const CALLS_PER_KEY: u64 = 4;
const SPELLINGS: u8 = 8;

/// The constraint goes by the clock, so a rejection that was not recorded would not be given again. It spares `brief`,
/// whose rejections would leave no trace once swept. Nothing here stops a key from being paid twice.
pub const PAYMENTS_TABLE: &str = "create table payments (
    id bigint not null, operation text, scope text, key text, amount integer, gift text, release text, at_ms bigint,
    constraint card_declined check (operation = 'brief' or at_ms % 31 <> 0)
)";

const REJECTION: &str = "[[effect.reject]]\nerror = \"card_declined\"\nstatus = 402\nbody = { error = \"declined\" }";

pub fn id_field(major: u8) -> &'static str {
    if major == 1 { "id" } else { "payment_id" }
}

/// Ids are random, since a counter could give a lost payment's id to the next one.
fn effect(engine: Engine, operation: PaymentKind, version: &str) -> String {
    let (amount, major) = if version == "2.0.0" { ("total", 2) } else { ("amount", 1) };
    let (name, field) = (operation.name(), id_field(major));
    let announce = format!("insert into canonhost_outbox (topic, payload) select '{TOPIC}', {{object}}('{field}', id)");
    let answer = "returning 201 as status, payload as body;";
    match engine {
        Engine::Sqlite => format!(
            "insert into payments values (random() & 0xfffffffffffff, '{name}', $2, $3, $1 ->> '$.body.{amount}',
               $1 -> '$.body.gift', '{version}', cast(unixepoch('subsec') * 1000 as integer));
             {announce} from payments where rowid = last_insert_rowid() {answer}"
        ),
        Engine::Postgres => format!(
            "with paid as (
               insert into payments values (random() * 4e15, '{name}', $2, $3, ($1 #>> '{{body,{amount}}}')::integer,
                 $1 #>> '{{body,gift}}', '{version}', extract(epoch from clock_timestamp()) * 1000) returning id
             ) {announce} from paid {answer}"
        ),
    }
}

pub fn release(engine: Engine, operation: PaymentKind, version: &str) -> Spec {
    let (amount, gift) = (json!({ "type": "integer", "minimum": 0 }), json!({ "type": "boolean", "default": false }));
    let (schema, step) = match version {
        "1.0.0" => (object(&["amount"], json!({ "amount": amount })), None),
        "1.1.0" => (
            object(&["amount"], json!({ "amount": amount, "gift": gift })),
            Some(("1.0.0", r#"{ added = "/body/gift", legacy_default = false }"#)),
        ),
        _ => (
            object(&["total"], json!({ "total": amount, "gift": gift })),
            Some(("1.1.0", r#"{ moved = "/body/amount", to = "/body/total" }"#)),
        ),
    };
    let spec = Spec::new(version, &schema).operation(operation.name()).effect(&effect(engine, operation, version));
    let mut spec = match operation {
        PaymentKind::Plain => spec.tables(REJECTION),
        PaymentKind::Shared => spec.tables("shared_transaction = true").tables(REJECTION),
        PaymentKind::Brief => spec.keys(&format!("retention = \"{BRIEF_RETENTION_MS}ms\"")),
    };
    if let Some((from, entries)) = step {
        spec = spec.mapped(from, entries);
    }
    if version == "2.0.0" {
        spec = spec.tables("[response]\nversion = 2\nmap = [{ moved = \"/body/id\", to = \"/body/payment_id\" }]");
    }
    spec
}

pub fn generator(seed: u64, stream: u64) -> Xoshiro256PlusPlus {
    Xoshiro256PlusPlus::seed_from_u64(seed.rotate_left(40) ^ stream)
}

impl Order {
    /// The order of a run's call with this number: a first attempt, or a duplicate, respelling or rival of one.
    pub fn nth(seed: u64, call: u64) -> Self {
        let mut random = generator(seed, call * 2);
        let newest = call / CALLS_PER_KEY;
        let group = match random.random_range(0..10) {
            0 => random.random_range(0..=newest),
            1 | 2 => newest.saturating_sub(random.random_range(0..100)),
            _ => newest,
        };
        let first = Self::first(seed, group);
        let Intent { amount, gift } = first.intent;
        let (major, spelling) = (random.random_range(1..=2), random.random_range(0..SPELLINGS));
        match random.random_range(0..20) {
            0 => Self { intent: Intent { amount: amount + 1, gift }, major, spelling, ..first },
            1 => Self { intent: Intent { amount, gift: !gift }, major, spelling, ..first },
            2..10 => Self { major, spelling, ..first },
            _ => first,
        }
    }

    fn first(seed: u64, group: u64) -> Self {
        use PaymentKind::{Brief, Plain, Shared};
        let mut random = generator(seed, group * 2 + 1);
        // Two groups have each number, mostly in different scopes or operations.
        let operation = [Plain, Plain, Plain, Shared, Shared, Shared, Shared, Brief][random.random_range(0..8)];
        Self {
            key: Key { number: group / 2, operation, scope: random.random_range(0..SCOPES.len()) },
            intent: Intent { amount: random.random_range(1..100_000), gift: random.random_ratio(1, 5) },
            major: random.random_range(1..=2),
            spelling: random.random_range(0..SPELLINGS),
        }
    }

    /// An order that every state of the rollout accepts, under a key that [`Order::nth`] never uses.
    pub fn aside(operation: PaymentKind, number: u64) -> Self {
        let key = Key { number: u64::MAX - number, operation, scope: 0 };
        Self { key, intent: Intent { amount: 1, gift: false }, major: 1, spelling: 0 }
    }

    pub fn body(&self) -> String {
        let has = |bit: u8| self.spelling & bit != 0;
        let name = if self.major == 1 { "amount" } else { "total" };
        let mut fields = vec![format!("\"{name}\":{}{}", self.intent.amount, if has(1) { ".0" } else { "" })];
        if self.intent.gift || has(2) {
            fields.push(format!("\"gift\":{}", self.intent.gift));
        }
        if has(4) {
            fields.reverse();
        }
        format!("{{{}{}}}", fields.join(","), if has(4) { " " } else { "" })
    }
}

/// The payment that an outcome or a message names in the representation of this major.
pub fn payment_in(body: &str, major: u8) -> Option<u64> {
    let (field, id) = body.strip_prefix("{\"")?.strip_suffix('}')?.split_once("\":")?;
    id.trim().parse().ok().filter(|_| field == id_field(major))
}

pub fn payment_in_either_major(body: &str) -> Option<u64> {
    payment_in(body, 1).or_else(|| payment_in(body, 2))
}

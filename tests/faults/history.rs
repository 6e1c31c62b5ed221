//! What the clients saw, and what was left behind. Times are milliseconds since 1970, as the database counts them.

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum PaymentKind {
    Plain,
    /// Has `shared_transaction`.
    Shared,
    /// Its records expire after [`BRIEF_RETENTION_MS`].
    Brief,
}

pub const BRIEF_RETENTION_MS: i64 = 1000;

impl PaymentKind {
    pub const ALL: [Self; 3] = [Self::Plain, Self::Shared, Self::Brief];

    pub fn name(self) -> &'static str {
        ["plain", "shared", "brief"][self as usize]
    }
}

pub const SCOPES: [&str; 2] = ["alice", "bob"];

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub number: u64,
    pub operation: PaymentKind,
    /// An index into [`SCOPES`].
    pub scope: usize,
}

/// What a request means, in whichever major and spelling.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Intent {
    pub amount: u32,
    pub gift: bool,
}

/// Equal orders are sent as equal bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Order {
    pub key: Key,
    pub intent: Intent,
    pub major: u8,
    pub spelling: u8,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Outcome {
    /// With the id of the payment.
    Paid(u64),
    /// The effect's named rejection.
    Declined,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Answer {
    Succeeded {
        outcome: Outcome,
        is_replay: bool,
        body: String,
    },
    KeyReused,
    /// A definite "no" that depends on the catalog.
    Refused,
    /// `unavailable` or `in-progress`, so the result is unknown.
    Unsettled,
    /// No reply came, so the result is unknown.
    Lost,
    /// Nothing that this workload should ever be told.
    Unexpected(String),
}

impl Answer {
    pub fn is_unknown(&self) -> bool {
        matches!(self, Self::Unsettled | Self::Lost)
    }

    pub fn is_execution(&self) -> bool {
        matches!(self, Self::Succeeded { is_replay: false, .. })
    }

    pub fn label(&self) -> &'static str {
        match self {
            Self::Succeeded { is_replay: true, .. } => "succeeded (replayed)",
            Self::Succeeded { outcome: Outcome::Declined, .. } => "succeeded (declined)",
            Self::Succeeded { .. } => "succeeded (executed)",
            Self::KeyReused => "failed (key reused)",
            Self::Refused => "failed (refused)",
            Self::Unsettled => "unknown (told to retry)",
            Self::Lost => "unknown (no reply)",
            Self::Unexpected(_) => "unexpected",
        }
    }
}

#[derive(Debug, Clone)]
pub struct Call {
    pub order: Order,
    pub host: usize,
    pub began_ms: i64,
    pub ended_ms: i64,
    pub answer: Answer,
}

/// A row that an effect wrote.
#[derive(Debug, Clone)]
pub struct Payment {
    pub key: Key,
    pub id: u64,
    pub intent: Intent,
    pub release: String,
    pub at_ms: i64,
}

#[derive(Debug, Clone)]
pub struct Record {
    pub key: Key,
    pub outcome: Outcome,
    pub release: String,
    pub at_ms: i64,
}

#[derive(Debug, Clone)]
pub struct Webhook {
    pub payment: u64,
    pub message_id: String,
}

#[derive(Debug, Clone, Default)]
pub struct History {
    pub hosts: usize,
    pub calls: Vec<Call>,
    /// When the last fault had healed.
    pub calm_ms: i64,
    pub payments: Vec<Payment>,
    pub records: Vec<Record>,
    /// Just after the tables were read.
    pub read_ms: i64,
    pub webhooks: Vec<Webhook>,
    /// Held on PostgreSQL once nothing was in flight.
    pub advisory_locks: usize,
}

pub fn now_ms() -> i64 {
    jiff::Timestamp::now().as_millisecond()
}

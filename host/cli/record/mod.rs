//! `canonhost record`.

mod explain;
mod import;

use std::path::PathBuf;

use self::explain::{Explaining, RequestOptions};
use super::arguments::{Arguments, ListReconciliations, ListRecords, Redact, ShowRecord};
use super::client::Client;
use super::output::{self, Listing, or_dash, say};
use crate::files::read_text;
use crate::service::admin::Reconciliation;
use crate::service::admin::records::RecordInfo;
use crate::service::admin::resolve::{Resolution, Resolve};
use crate::service::admin::search::RecordPage;

#[derive(clap::Subcommand)]
pub enum RecordCommand {
    /// Show one record
    Show(Listing<ShowRecord>),
    /// List records, newest first
    List(Listing<ListRecords>),
    /// Show the verdict that a request would get, step by step, and execute nothing
    Explain(Explaining),
    /// Import an earlier system's records from JSON Lines
    Import(import::Import),
    /// List the records that wait for an operator
    Reconciliations(Listing<ListReconciliations>),
    /// Settle a record that needs reconciliation
    Resolve(Resolving),
    /// Erase outcomes and digests. A tombstone stays, so that a retry never executes
    Redact(Redact),
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("resolution").required(true))]
pub struct Resolving {
    #[command(flatten)]
    record: ShowRecord,
    /// The try that you checked, as `record show` gave it. The command is refused if the key has been used again since
    #[arg(long = "try", value_name = "ID")]
    try_id: Option<String>,
    /// This release's algorithm made the digest of a record of unknown provenance
    #[arg(long, group = "resolution", value_name = "VERSION")]
    release: Option<semver::Version>,
    /// The request whose body is in this file is the recorded one
    #[arg(long, group = "resolution", value_name = "FILE")]
    same: Option<PathBuf>,
    /// The request whose body is in this file is not the recorded one
    #[arg(long, group = "resolution", value_name = "FILE")]
    different: Option<PathBuf>,
    /// An ambiguous call took effect, and its client is to get this status
    #[arg(long, group = "resolution")]
    status: Option<u16>,
    /// The body to go with --status
    #[arg(long, conflicts_with_all = ["release", "same", "different", "never_executed"], value_name = "FILE")]
    body: Option<PathBuf>,
    /// An ambiguous call never took effect, so its key may execute again
    #[arg(long, group = "resolution")]
    never_executed: bool,
    #[command(flatten)]
    request: RequestOptions,
}

impl Resolving {
    fn into_command(self) -> anyhow::Result<Resolve> {
        let resolution = match (self.release, self.same, self.different, self.status) {
            (Some(version), ..) => Resolution::Release(version),
            (_, Some(file), ..) => Resolution::Same(self.request.with_body(&file)?),
            (_, _, Some(file), _) => Resolution::Different(self.request.with_body(&file)?),
            (.., Some(status)) => {
                let body = self.body.as_deref().map(read_text).transpose()?.unwrap_or_default();
                Resolution::Outcome { status, headers: self.request.headers.into_iter().collect(), body }
            }
            _ => Resolution::NeverExecuted,
        };
        Ok(Resolve { record: self.record.into_command(), try_id: self.try_id, resolution })
    }
}

impl RecordCommand {
    pub async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Show(show) => show.print_with(print_record).await?,
            Self::List(listing) => listing.print_with(print_page).await?,
            Self::Explain(explaining) => explaining.run().await?,
            Self::Import(import) => import.run().await?,
            Self::Reconciliations(listing) => {
                let row = |Reconciliation { record, try_id, reason, raised_at_ms }| {
                    [
                        output::time(raised_at_ms),
                        record.scope.to_string(),
                        record.operation.to_string(),
                        record.key.to_string(),
                        try_id,
                        reason,
                    ]
                };
                listing.print(["SINCE", "SCOPE", "OPERATION", "KEY", "TRY", "REASON"], row).await?;
            }
            Self::Resolve(resolving) => {
                Client::new()?.send(resolving.into_command()?).await?;
                say!("resolved");
            }
            Self::Redact(redact) => say!("records redacted: {}", redact.send().await?.count),
        }
        Ok(())
    }
}

fn print_record(record: RecordInfo) {
    let fields = [
        ("state", if record.imported { format!("{}, imported", record.state) } else { record.state }),
        ("try", record.try_id),
        ("release", record.release.map_or("unknown".into(), |release| release.to_string())),
        ("read by", or_dash(record.reader)),
        (
            "canonicalizer",
            or_dash(record.canonicalizer.map(|it| format!("{}@{} (SHA-256 {})", it.name, it.version, it.sha256))),
        ),
        ("digest", or_dash(record.digest)),
        ("hash key", or_dash(record.hash_key)),
        ("created", output::time(record.created_at_ms)),
        ("expires", or_dash(record.expires_at_ms.map(output::time))),
        ("status", or_dash(record.status)),
        ("headers", serde_json::json!(record.headers).to_string()),
        ("body", record.body.to_string()),
    ];
    fields.iter().for_each(|(name, value)| say!("{name:<14} {value}"));
}

fn print_page(page: RecordPage) {
    let rows = page.records.into_iter().map(|it| {
        let (record, release) = (it.record, or_dash(Some(it.release).filter(|release| !release.is_empty())));
        let (scope, operation, key) = (record.scope.to_string(), record.operation.to_string(), record.key.to_string());
        [output::time(it.created_at_ms), scope, operation, key, it.state, release, or_dash(it.status)]
    });
    output::table(["CREATED", "SCOPE", "OPERATION", "KEY", "STATE", "RELEASE", "STATUS"], rows);
    if let Some(next) = page.next {
        say!("\nFor more, add: --after {next}");
    }
}

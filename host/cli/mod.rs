//! The command line. All but `dev`, `serve` and the offline commands are thin clients of the admin API.

mod arguments;
mod authoring;
mod client;
mod dev;
mod output;
mod plugin;
mod record;
mod release;
mod serve;
mod settings;
mod subscriber;
mod token;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use self::arguments::{Arguments, DescribeApi, ListAudit, ListObservations};
use self::output::{Listing, say};
use crate::files::FileError;
use crate::sandbox::compiler;
use crate::service::admin::{AuditEntry, Observation};

/// Makes retried API mutations safe, even across schema releases.
///
/// Commands that talk to a host find it through CANONHOST_ADMIN_URL and CANONHOST_ADMIN_TOKEN.
#[derive(Parser)]
#[command(name = "canonhost", version)]
enum Command {
    /// Make a project folder: a gateway to an existing service, or a first release
    Init(authoring::Init),
    /// Serve a project folder on a scratch SQLite ledger, and reload it when it changes
    Dev(dev::Dev),
    /// Run a host
    Serve(serve::Serve),
    /// Upload, publish and activate whatever in a project folder is new
    Apply(release::ApplyFolder),
    /// Write, check, publish and roll out releases
    #[command(subcommand)]
    Release(release::ReleaseCommand),
    /// Write, try and upload plugins
    #[command(subcommand)]
    Plugin(plugin::PluginCommand),
    /// Manage the tokens of clients and operators
    #[command(subcommand)]
    Token(token::TokenCommand),
    /// Inspect, import, resolve and erase records
    #[command(subcommand)]
    Record(record::RecordCommand),
    /// Manage who receives the outbox's messages
    #[command(subcommand)]
    Subscriber(subscriber::SubscriberCommand),
    /// List what an observing gateway would have answered, by route, verdict and reason
    Observations(Listing<ListObservations>),
    /// List who changed what, newest first
    Audit(Listing<ListAudit>),
    /// Print the OpenAPI document for one major of your API
    Openapi(DescribeApi),
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    #[command(name = compiler::CHILD_COMMAND, hide = true)]
    CompileComponent { layout: compiler::Layout },
}

pub fn main() -> ExitCode {
    let command = Command::parse();
    if let Command::CompileComponent { layout } = command {
        compiler::run_child(layout);
    }
    _ = crate::tls::cryptography().install_default();
    let result = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let result = runtime.block_on(command.run());
        runtime.shutdown_background();
        result
    });
    result.map_or_else(
        |error| {
            report(&error);
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn report(error: &anyhow::Error) {
    let mut text = String::new();
    let handler = miette::GraphicalReportHandler::new().with_wrap_lines(false);
    match error.downcast_ref::<Box<FileError>>().filter(|error| error.has_place()) {
        Some(error) if handler.render_report(&mut text, error.as_ref()).is_ok() => eprint!("{text}"),
        _ => eprintln!("error: {}", output::printable(&format!("{error:#}"))),
    }
}

impl Command {
    async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Init(init) => init.run(),
            Self::Dev(dev) => dev.run().await,
            Self::Serve(serve) => serve.run().await,
            Self::Apply(apply) => apply.run().await,
            Self::Release(command) => command.run().await,
            Self::Plugin(command) => command.run().await,
            Self::Token(command) => command.run().await,
            Self::Record(command) => command.run().await,
            Self::Subscriber(command) => command.run().await,
            Self::Observations(listing) => {
                let row = |it: Observation| {
                    [it.route, it.verdict, it.reason, it.count.to_string(), output::time(it.last_at_ms)]
                };
                listing.print(["ROUTE", "VERDICT", "REASON", "COUNT", "LAST"], row).await
            }
            Self::Audit(listing) => {
                let row = |entry: AuditEntry| {
                    [entry.id.to_string(), output::time(entry.at_ms), entry.actor, entry.action, entry.subject]
                };
                listing.print(["ID", "TIME", "WHO", "DID", "WHAT"], row).await
            }
            Self::Openapi(describe) => output::json(&describe.send().await?),
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "canonhost", &mut script);
                say!("{}", String::from_utf8_lossy(&script));
                Ok(())
            }
            Self::CompileComponent { layout } => compiler::run_child(layout),
        }
    }
}

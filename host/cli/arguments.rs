//! The command-line form of each admin command whose arguments are simply its fields.

use std::time::Duration;

use jiff::Timestamp;
use semver::Version;

use super::client::Client;
use crate::protocol::{IdempotencyKey, Scope};
use crate::service::admin::{Command, lifecycle, listing, records, redact, search, subscribers, tokens};

pub trait Arguments: clap::Args {
    type Command: Command;

    fn into_command(self) -> Self::Command;

    async fn send(self) -> anyhow::Result<<Self::Command as Command>::Output> {
        Client::new()?.send(self.into_command()).await
    }
}

/// Declares a struct of the same name and fields as each command. One that lacks a field does not compile.
macro_rules! arguments {
    ($($module:ident::$name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty),* $(,)? })*) => {$(
        #[derive(clap::Args)]
        pub struct $name {
            $($(#[$attribute])* pub $field: $type),*
        }

        impl Arguments for $name {
            type Command = $module::$name;

            fn into_command(self) -> Self::Command {
                $module::$name { $($field: self.$field),* }
            }
        }
    )*};
}

arguments! {
    lifecycle::Activate { operation: String, version: Version }
    lifecycle::Deactivate { operation: String, version: Version }
    lifecycle::Retire { operation: String, major: u64 }

    listing::ListObservations {}
    listing::ListReleases {
        /// Only this operation's
        operation: Option<String>,
    }
    listing::ListPlugins {}
    listing::ListAudit {
        /// Only entries with a lower id
        #[arg(long)]
        before: Option<i64>,
        /// At most this many, up to 1000 [default: 100]
        #[arg(long)]
        limit: Option<u16>,
    }
    listing::DescribeApi { major: u64 }

    records::ShowRecord {
        #[arg(long)]
        scope: Scope,
        operation: String,
        #[arg(allow_hyphen_values = true)]
        key: IdempotencyKey,
    }
    redact::Redact {
        #[arg(long)]
        scope: Scope,
        /// With a key, erase one record; without both, all of the scope's
        #[arg(requires = "key")]
        operation: Option<String>,
        #[arg(allow_hyphen_values = true)]
        key: Option<IdempotencyKey>,
    }
    search::ListRecords {
        #[arg(long)]
        operation: Option<String>,
        #[arg(long, value_parser = search::STATES)]
        state: Option<String>,
        /// Created at or after this time, as in 2027-01-31T08:00:00Z
        #[arg(long)]
        since: Option<Timestamp>,
        /// Created before this time
        #[arg(long)]
        until: Option<Timestamp>,
        /// At most this many, up to 1000 [default: 100]
        #[arg(long)]
        limit: Option<u16>,
        /// Go on from the page that gave this as `next`
        #[arg(long, allow_hyphen_values = true)]
        after: Option<String>,
    }
    search::ListReconciliations {
        /// At most this many, up to 1000 [default: 100]
        #[arg(long)]
        limit: Option<u16>,
    }

    subscribers::AddSubscriber {
        name: String,
        #[arg(long)]
        topic: String,
        #[arg(long)]
        url: String,
    }
    subscribers::RotateSecret {
        name: String,
        /// How long the old secret still signs [default: 24h]
        #[arg(long, value_parser = humantime::parse_duration)]
        overlap: Option<Duration>,
    }
    subscribers::RemoveSubscriber { name: String }
    subscribers::ListSubscribers {}
    subscribers::ListDeadLetters {
        /// At most this many for each subscriber, up to 1000 [default: 100]
        #[arg(long)]
        limit: Option<u16>,
    }
    subscribers::Redeliver {
        name: String,
        /// Only this message
        message_id: Option<String>,
    }

    tokens::ListTokens {}
    tokens::RevokeToken {
        /// The token's id, or the token itself
        token: String,
    }
}

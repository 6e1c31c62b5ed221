//! `canonhost subscriber`.

use super::arguments::{
    AddSubscriber, Arguments, ListDeadLetters, ListSubscribers, Redeliver, RemoveSubscriber, RotateSecret,
};
use super::output::{self, Listing, say};
use crate::service::admin::DeadLetter;
use crate::service::admin::subscribers::SubscriberInfo;

#[derive(clap::Subcommand)]
pub enum SubscriberCommand {
    /// Send a topic's messages to a URL, and print the secret that signs them
    Add(AddSubscriber),
    /// Print a new secret. For a while, both secrets sign
    Rotate(RotateSecret),
    /// Remove a subscriber, with all that it has yet to receive
    Remove(RemoveSubscriber),
    /// List subscribers, without their secrets
    List(Listing<ListSubscribers>),
    /// List the messages that are no longer tried
    DeadLetters(Listing<ListDeadLetters>),
    /// Try a subscriber's dead letters again, under their old ids
    Redeliver(Redeliver),
}

impl SubscriberCommand {
    pub async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Add(add) => say!("{}", add.send().await?.secret),
            Self::Rotate(rotate) => say!("{}", rotate.send().await?.secret),
            Self::Remove(remove) => {
                remove.send().await?;
                say!("removed");
            }
            Self::Redeliver(redeliver) => say!("due again: {}", redeliver.send().await?.count),
            Self::List(listing) => {
                let row = |it: SubscriberInfo| [it.name, it.topic, it.url, format!("{} s", it.lag_ms / 1000)];
                listing.print(["NAME", "TOPIC", "URL", "LAG"], row).await?;
            }
            Self::DeadLetters(listing) => {
                let row = |it: DeadLetter| {
                    [
                        it.subscriber,
                        it.message_id,
                        output::time(it.created_at_ms),
                        it.tries.to_string(),
                        output::or_dash(it.last_error),
                    ]
                };
                listing.print(["SUBSCRIBER", "MESSAGE", "CREATED", "TRIES", "LAST ERROR"], row).await?;
            }
        }
        Ok(())
    }
}

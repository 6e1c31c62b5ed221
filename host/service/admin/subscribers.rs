//! The outbox's subscribers, and their dead letters.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Access, Administration, Changed, Command, Counted, page_size};
use crate::delivery::signature;
use crate::protocol::{Code, Problem};
use crate::release::Endpoint;
use crate::store::{Audit, DeadLetter, Subscriber};

const DEFAULT_OVERLAP: Duration = Duration::from_secs(24 * 60 * 60);

/// Send a topic's messages to a URL. The answer holds the secret that signs them.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct AddSubscriber {
    pub name: String,
    pub topic: String,
    pub url: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Secret {
    pub secret: String,
}

fn unknown(name: &str) -> Problem {
    Problem::new(Code::NotFound, format!("there is no subscriber {name:?}"))
}

impl Command for AddSubscriber {
    type Output = Secret;
    const ACCESS: Access = Access::Change;
    const PATH: &str = "/subscribers/add";

    async fn run(self, admin: &Administration, actor: &str) -> Result<Secret, Problem> {
        let Self { name, topic, url } = self;
        if !crate::release::is_plain_name(&name)
            || topic.is_empty()
            || topic.len() > 255
            || topic.contains(char::is_control)
        {
            return Err(Problem::refused(
                "a name is 1 to 100 letters, digits, `-`, `_` or `.`, and a topic is 1 to 255 bytes of text",
            ));
        }
        let url = Endpoint::parse(&url).map_err(Problem::refused)?.into();
        let audit = Audit::new(actor, "add subscriber", format!("{name} to {topic}"));
        let subscriber = Subscriber { name, topic, url, secret: signature::new_secret() };
        match admin.store.add_subscriber(&subscriber, &audit).await? {
            true => Ok(Secret { secret: subscriber.secret }),
            false => Err(Problem::refused(format!("the subscriber {} exists already", subscriber.name))),
        }
    }
}

/// Give a subscriber a new secret. For a while, both secrets sign.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RotateSecret {
    pub name: String,
    /// How long the old secret still signs; 24h by default
    #[serde(with = "humantime_serde", default)]
    #[schemars(with = "Option<String>")]
    pub overlap: Option<Duration>,
}

impl Command for RotateSecret {
    type Output = Secret;
    const ACCESS: Access = Access::Change;
    const PATH: &str = "/subscribers/rotate";

    async fn run(self, admin: &Administration, actor: &str) -> Result<Secret, Problem> {
        let Self { name, overlap } = self;
        let (secret, audit) = (signature::new_secret(), Audit::new(actor, "rotate secret", &name));
        let overlap = overlap.unwrap_or(DEFAULT_OVERLAP).min(DEFAULT_OVERLAP * 3650);
        let rotated = admin.store.rotate_secret(&name, &secret, overlap, &audit).await?;
        rotated.then_some(Secret { secret }).ok_or_else(|| unknown(&name))
    }
}

/// Remove a subscriber, with all that it has yet to receive.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveSubscriber {
    pub name: String,
}

impl Command for RemoveSubscriber {
    type Output = Changed;
    const ACCESS: Access = Access::Change;
    const PATH: &str = "/subscribers/remove";

    async fn run(self, admin: &Administration, actor: &str) -> Result<Changed, Problem> {
        let Self { name } = self;
        let changed = admin.store.remove_subscriber(&name, &Audit::new(actor, "remove subscriber", &name)).await?;
        changed.then_some(Changed { changed }).ok_or_else(|| unknown(&name))
    }
}

/// List subscribers, without their secrets.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListSubscribers {}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct SubscriberInfo {
    pub name: String,
    pub topic: String,
    pub url: String,
    /// The age of its next message.
    pub lag_ms: i64,
}

impl Command for ListSubscribers {
    type Output = Vec<SubscriberInfo>;
    const ACCESS: Access = Access::Read;
    const PATH: &str = "/subscribers";

    async fn run(self, admin: &Administration, _: &str) -> Result<Vec<SubscriberInfo>, Problem> {
        let mut listed = Vec::new();
        for subscriber in admin.store.subscribers().await? {
            let lag_ms = admin.store.outbox_lag_ms(&subscriber).await?;
            listed.push(SubscriberInfo { name: subscriber.name, topic: subscriber.topic, url: subscriber.url, lag_ms });
        }
        Ok(listed)
    }
}

/// List the messages that are no longer tried.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListDeadLetters {
    /// At most this many for each subscriber, up to 1000; 100 by default
    pub limit: Option<u16>,
}

impl Command for ListDeadLetters {
    type Output = Vec<DeadLetter>;
    const ACCESS: Access = Access::Read;
    const PATH: &str = "/subscribers/dead-letters";

    async fn run(self, admin: &Administration, _: &str) -> Result<Vec<DeadLetter>, Problem> {
        let Self { limit } = self;
        let mut listed = Vec::new();
        for subscriber in admin.store.subscribers().await? {
            listed.extend(admin.store.dead_letters(&subscriber.name, page_size(limit)).await?);
        }
        Ok(listed)
    }
}

/// Try a subscriber's dead letters again, under their old ids.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Redeliver {
    pub name: String,
    /// Only this message
    pub message_id: Option<String>,
}

impl Command for Redeliver {
    type Output = Counted;
    const ACCESS: Access = Access::Change;
    const PATH: &str = "/subscribers/redeliver";

    async fn run(self, admin: &Administration, actor: &str) -> Result<Counted, Problem> {
        let Self { name, message_id } = self;
        let audit = Audit::new(actor, "redeliver", format!("{} to {name}", message_id.as_deref().unwrap_or("all")));
        match admin.store.redeliver(&name, message_id.as_deref(), &audit).await? {
            0 => Err(Problem::new(Code::NotFound, format!("{name:?} has no such dead letter"))),
            count => Ok(Counted { count }),
        }
    }
}

//! Runs a new key's plan by its release's kind of effect.

use canonhost_mapping::media;

use super::Reply;
use super::course::{Course, Halt};
use crate::delivery::provider::{Call, Source};
use crate::protocol::new_key::Plan;
use crate::protocol::{Code, Digest, Outcome, Pin, Problem};
use crate::release::{Effect, HttpEffect, Release};
use crate::store::{Entry, Work};

pub fn pin(release: &Release, reader: &semver::Version) -> Pin {
    Pin {
        release: release.definition.version.clone(),
        reader: reader.clone(),
        canonicalizer: release.canonicalizer.plugin.sha256.clone(),
        response_version: release.response_version,
    }
}

impl Course<'_> {
    pub async fn execute(&self, plan: Plan) -> Result<Reply, Halt> {
        let (operation, keyring, release) = (&self.served.operation, &self.service.keyring, plan.release);
        let listed = &operation.releases[release];
        let entry = Entry {
            pin: pin(&listed.release, &operation.lineage[plan.reader].version),
            digest: keyring.seal(Digest::of(&plan.request.text)),
            request_hash: keyring.seal(self.request_hash.clone()),
            hash_key: keyring.current_id().map(str::to_owned),
            retention_ms: listed.settings.retention_ms(),
        };
        let outcome = match (&listed.settings.effect, &self.served.programs[release]) {
            (_, Some(program)) => {
                let volatile = serde_json::json!(plan.request.volatile).to_string();
                self.attempt(Work::Sql { entry, program: program.clone(), request: plan.request.text, volatile })
                    .await?
            }
            (Some(Effect::Http(http)), _) => Some(self.call_provider(http, entry, &plan).await?),
            (Some(Effect::Application), _) => {
                // `claim` does the waiting for rivals, so one look is enough.
                return match self.look_up().await? {
                    Some(_) => Err(Halt::LookAgain),
                    None => Ok(self.ticket(&entry, &plan)?),
                };
            }
            _ => None,
        };
        let no_effect = || Problem::new(Code::EffectFailed, "This release has no effect for this database.");
        Ok(Reply::Executed(self.render(release, outcome.ok_or_else(no_effect)?)?))
    }

    async fn call_provider(&self, http: &HttpEffect, entry: Entry, plan: &Plan) -> Result<Outcome, Halt> {
        let release = &self.served.operation.releases[plan.release].release;
        let sent_type = self.sent.media_type.as_str();
        let keeps_type = release.definition.version.major == self.major()
            && (media::is_json(sent_type) || media::is_form(sent_type));
        let tracing = http.tracing_headers.iter().filter_map(|name| {
            let value = self.head.one(&name.to_ascii_lowercase(), Code::RequestInvalid).ok()??;
            Some((name.clone(), value.to_owned()))
        });
        let source = Source {
            key: &self.key,
            method: release.definition.route.method(),
            document: &*release.with_volatile(&plan.request)?,
            media_type: if keeps_type { sent_type } else { "application/json" },
            tracing: tracing.collect(),
            retention_ms: entry.retention_ms,
            request_hash: entry.request_hash.clone(),
        };
        match Call::new(http, source) {
            Ok(call) => self.service.begin_call(self.key.clone(), self.generation, entry, call).await,
            Err(refusal) => self.attempt(Work::Probe).await.and(Err(refusal.into())),
        }
    }
}

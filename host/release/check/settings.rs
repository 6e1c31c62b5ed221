//! What a release's effect, retention and `new_keys` must satisfy, at publish and at each revision.

use canonhost_mapping::{Entry, media};

use super::Refusal;
use super::rules::is_reserved_header;
use crate::protocol::call_ending::check_not_executed;
use crate::protocol::{NewKeys, Outcome};
use crate::release::Endpoint;
use crate::release::{Definition, Effect, HttpEffect, Release, RevisionSettings, SqlEffect};
use crate::sql::Dialect;

pub fn check(definition: &Definition, settings: &RevisionSettings, parent: Option<&Release>) -> Refusal {
    let mut reasons = match (&settings.effect, definition.verify_only) {
        (None, true) => Vec::new(),
        (None, false) => vec!["a release needs an [effect], unless it is `verify_only`".into()],
        (Some(_), true) => vec!["a `verify_only` release takes no [effect]".into()],
        (Some(Effect::Sql(sql)), _) => sql_reasons(sql),
        (Some(Effect::Http(http)), _) => http_reasons(http, definition),
        (Some(Effect::Application | Effect::Service), _) => Vec::new(),
    };
    reasons.extend(RevisionSettings::check_retention(settings.retention).err());
    match settings.new_keys {
        None | Some(NewKeys::UpgradeOrKeep) => {}
        Some(_) if definition.is_within_major() => {
            reasons
                .push("only a major version may set `new_keys`; a step within one acts as \"upgrade-or-keep\"".into());
        }
        Some(_) => {}
    }
    let takes_older_clients =
        definition.adapter_plugin().is_some() && settings.new_keys != Some(NewKeys::Keep) && !settings.is_for_service();
    let is_new = |version| parent.is_some_and(|parent| parent.response_version != version);
    let response = definition.response.iter().filter(|response| takes_older_clients && is_new(response.version));
    for entry in response.flat_map(|response| &response.map) {
        if let Entry::Removed { at, legacy_default: None } = entry {
            reasons.push(format!(
                "[response] removes {at}, so an older client's first attempt could not be answered; \
                 give that entry a `legacy_default`, or set new_keys = \"keep\""
            ));
        }
    }
    Refusal(reasons)
}

fn sql_reasons(sql: &SqlEffect) -> Vec<String> {
    let mut reasons = Vec::new();
    for dialect in [Dialect::Sqlite, Dialect::Postgres] {
        let fault = sql.text(dialect).and_then(|text| crate::sql::statements(text, dialect).err());
        reasons.extend(fault.map(|fault| format!("[effect] `{}`: {fault}", dialect.name())));
    }
    for (index, rejection) in sql.reject.iter().enumerate() {
        let is_repeated = sql.reject[..index].iter().any(|earlier| earlier.error == rejection.error);
        let fault = rejection.outcome().err().or_else(|| is_repeated.then(|| "this error is named twice".into()));
        reasons.extend(fault.map(|fault| format!("[[effect.reject]] {:?}: {fault}", rejection.error)));
    }
    reasons
}

fn http_reasons(http: &HttpEffect, definition: &Definition) -> Vec<String> {
    let mut reasons = Vec::from_iter(Endpoint::check(&http.url, &definition.route).err());
    if http.media_type.as_deref().is_some_and(|sent| !media::is_json(sent) && !media::is_form(sent)) {
        reasons.push("`media_type` must be a JSON type or application/x-www-form-urlencoded".into());
    }
    let not_executed = http.not_executed.iter().filter_map(|statuses| check_not_executed(statuses).err());
    reasons.extend(not_executed.map(|reason| format!("`not_executed`: {reason}")));
    let mut taken = definition.headers.clone();
    let key_header = http.key_header.iter().filter(|name| !name.eq_ignore_ascii_case("idempotency-key"));
    let plain = http.scope_header.iter().chain(key_header).chain(&http.tracing_headers);
    let secrets = http.secret_headers.keys().map(|name| (name, true));
    for (name, is_secret) in secrets.chain(plain.map(|name| (name, false))) {
        let lower = name.to_ascii_lowercase();
        let is_ours_to_give = (is_secret && lower == "authorization")
            || http.scope_header.as_ref() == Some(name) && lower == "canonhost-scope";
        if (is_reserved_header(&lower) && !is_ours_to_give) || !Outcome::is_header_name(name) || !taken.insert(lower) {
            reasons.push(format!("the header {name:?} is reserved, malformed, or already in use"));
        }
    }
    // The host's own settings hold its credentials.
    let own = http.secret_headers.values().filter(|variable| variable.starts_with("CANONHOST_"));
    reasons.extend(own.map(|variable| format!("a secret cannot come from {variable}; give it a name of your own")));
    reasons.iter().map(|reason| format!("[effect.http]: {reason}")).collect()
}

//! What a change of `api.toml` does to the records that exist.

use super::{ApiSettings, CallerSettings};

/// The edits that would make existing records' keys new or unreadable, and so need an empty ledger. `None` stands for no
/// file. `majors_on_host` is the highest major whose effect the host itself runs, or 0.
pub fn key_changing_edits(
    old: Option<&ApiSettings>,
    new: Option<&ApiSettings>,
    majors_on_host: u64,
) -> Vec<&'static str> {
    let without_file = ApiSettings::default();
    let (old, new) = match (old, new) {
        (Some(_), None) => return vec!["deleting the file"],
        (old, new) => (old.unwrap_or(&without_file), new.unwrap_or(&without_file)),
    };
    let scope_source =
        |api: &ApiSettings| api.caller.clone().map(|it| CallerSettings { cache_for: Default::default(), ..it });
    // An application can name the ids that it gave when it was asked, but not the hash of an API key.
    let names_own_ids = new.application().is_some()
        && old.service.is_some()
        && old.caller.as_ref().is_some_and(|caller| caller.ask.is_some());
    let (old_labels, new_labels) = (&old.version.labels, &new.version.labels);
    let keeps_numbers =
        (1..=majors_on_host).all(|major| new_labels.get(major as usize - 1) == Some(&major.to_string()));
    let edits = [
        (old.key_space() != new.key_space(), "another `key_space`"),
        (old.key_location() != new.key_location(), "another place for the key"),
        (scope_source(old) != scope_source(new) && !names_own_ids, "another way to find the scope in [caller]"),
        (
            (&old.version.header, &old.version.query) != (&new.version.header, &new.version.query),
            "another place for the version",
        ),
        (old.version.default != new.version.default, "another default version"),
        (!new_labels.starts_with(old_labels), "any change to `labels` but appending"),
        // Retries that name a major would be refused. A service gets such a request all the same.
        (old_labels.is_empty() && !new_labels.is_empty() && !keeps_numbers, "labels in place of majors"),
        (old.service.is_some() && new.service.is_none(), "removing [service]"),
    ];
    edits.into_iter().filter(|(is_made, _)| *is_made).map(|(_, edit)| edit).collect()
}

/// The edits after which a retry may reach the service again.
pub fn warnings(old: Option<&ApiSettings>, new: Option<&ApiSettings>) -> Vec<String> {
    let old_caller = old.and_then(|api| api.caller.as_ref());
    let (old, Some(new)) = (old.and_then(|api| api.service.as_ref()), new.and_then(|api| api.service.as_ref())) else {
        return Vec::new();
    };
    let added = new.unprotected.iter().filter(|route| old.is_none_or(|old| !old.unprotected.contains(route)));
    let mut warnings: Vec<_> =
        added.map(|route| format!("{route} is `unprotected`, so a retry there reaches the service again")).collect();
    if new.observe {
        warnings.push("with `observe = true` nothing is protected: every retry reaches the service again".into());
    }
    match (old.map(|old| old.application), new.application) {
        // The move from `api_key` is accepted only with no records, and so with no scope to keep.
        (Some(false), true) if old_caller.is_none_or(|caller| !caller.api_key) => warnings.push(format!(
            "the application must name the same scopes as the gateway did ({}), or a retry executes again",
            old_caller.map_or_else(|| "those of the clients' tokens".into(), describe_scope)
        )),
        (Some(true), false) => warnings.push(
            "the middleware now protects nothing: every client must call the gateway, with a token of the same scope"
                .into(),
        ),
        _ => {}
    }
    warnings
}

fn describe_scope(caller: &CallerSettings) -> String {
    let tenant: String = caller.scope_headers.iter().map(|name| format!("the {name} header, a colon, and ")).collect();
    let [place, ask] = [&caller.scope, &caller.ask].map(|text| text.as_deref().unwrap_or_default());
    format!("{tenant}{place} in the answer of {ask}")
}

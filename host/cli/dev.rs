//! `canonhost dev`: a project folder on a scratch ledger.

use std::fs;
use std::io::IsTerminal;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Context, ensure};
use walkdir::{DirEntry, WalkDir};

use super::client::{TOKEN_VARIABLE, URL_VARIABLE, admin_token};
use super::output::say;
use super::release::{print_applied, request_of};
use super::settings::{HASH_KEYS_VARIABLE, HostFlags, ListenerFlags, hash_keys};
use crate::api::Listeners;
use crate::files::read_text;
use crate::protocol::Problem;
use crate::release::project::{Project, SQLITE_SETUP};
use crate::release::{Draft, FormLists, api, check, form, schema::RequestSchema};
use crate::service::admin::apply::Apply;
use crate::service::admin::tokens::{CreateToken, new_token};
use crate::service::admin::{Command, TokenRole};
use crate::service::{Service, Settings};

const STATE_FOLDER: &str = ".canonhost";
const NAME: &str = "dev";
const POLL: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Dev {
    /// The project folder
    #[arg(default_value = ".")]
    folder: PathBuf,
    #[command(flatten)]
    listeners: ListenerFlags,
    #[command(flatten)]
    settings: HostFlags,
}

impl Dev {
    pub async fn run(self) -> anyhow::Result<()> {
        let (folder, listeners, settings) =
            (self.folder, Listeners::from(self.listeners), Settings::from(self.settings));
        let addresses = [listeners.public, listeners.admin];
        ensure!(
            addresses.iter().all(|address| address.ip().is_loopback()),
            "`dev` listens only on loopback; use `serve`"
        );
        let log = tracing_subscriber::fmt().with_env_filter(super::serve::log_filter()).with_target(false);
        log.with_ansi(std::io::stderr().is_terminal()).with_writer(std::io::stderr).init();

        let (seen, project) = (file_stamps(&folder), Project::read(&folder)?);
        let state = folder.join(STATE_FOLDER);
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&state)
            .with_context(|| state.display().to_string())?;
        fs::write(state.join(".gitignore"), "*\n")?;
        let settings = Settings { hash_keys: hash_keys(&hash_keys_text(&state)?)?, ..settings };
        let service = Service::start(&format!("sqlite://{}", state.join("ledger.db").display()), settings).await?;
        let admin_token = admin_token().unwrap_or_else(new_token);
        let bound = listeners.bind(&service, &admin_token)?;
        // With an api.toml, the host cannot know which credentials or key a request needs.
        let first = project.drafts.iter().find(|draft| !draft.definition.verify_only && project.api.is_none()).cloned();
        let service_url = project.api.as_ref().and_then(|api| api.service.as_ref()?.url.clone());
        load(&service, &folder, project).await?;

        let create = CreateToken { role: TokenRole::Client, name: NAME.parse().map_err(anyhow::Error::msg)? };
        let token = create.run(&service.admin, NAME).await.map_err(Problem::for_operator)?.token;
        let variables = [(URL_VARIABLE, &bound.admin_url), (TOKEN_VARIABLE, &admin_token), ("TOKEN", &token)];
        fs::write(
            state.join("env"),
            variables.map(|(name, value)| format!("export {name}={}\n", quote(value))).concat(),
        )?;
        say!("\nConsole:   {}/console/#token={admin_token}", bound.admin_url);
        say!("For $TOKEN and the other commands:   . {}", quote(&state.join("env").display().to_string()));
        if let Some(line) = first.and_then(|draft| curl_line(&draft, &bound.public_url, &token)) {
            say!("\nSend this twice. The second answer is a replay.\n\n{line}\n");
        }
        if let Some(url) = service_url.map(|url| service.settings.upstream.clone().unwrap_or(url)) {
            say!(
                "\nPoint your client at {} in place of {url}. A mutation that it sends twice with one key runs once.\n",
                bound.public_url
            );
        }
        tokio::select! {
            served = bound.serve() => served,
            () = reload_on_change(&service, &folder, seen) => Ok(()),
        }
    }
}

/// The operator's, or else one that stays with the scratch ledger.
fn hash_keys_text(state: &Path) -> anyhow::Result<String> {
    let file = state.join("hash-keys");
    if let Some(given) = std::env::var(HASH_KEYS_VARIABLE).ok().filter(|given| !given.is_empty()) {
        return Ok(given);
    } else if !file.exists() {
        fs::write(&file, format!("dev:{}\n", hex::encode(rand::random::<[u8; 32]>())))?;
    }
    Ok(read_text(&file)?)
}

async fn load(service: &Arc<Service>, folder: &Path, project: Project) -> anyhow::Result<()> {
    let (setup, done) = (folder.join(SQLITE_SETUP), folder.join(STATE_FOLDER).join(SQLITE_SETUP));
    if let Some(sql) = setup.exists().then(|| read_text(&setup)).transpose()?
        && read_text(&done).ok().as_ref() != Some(&sql)
    {
        let hint = || format!("{} failed; delete {STATE_FOLDER} to start on an empty ledger", setup.display());
        service.admin.run_setup_sql(sql.clone()).await.with_context(hint)?;
        fs::write(done, sql)?;
    }
    let apply = Apply { activate: true, is_scratch: true, ..request_of(project) };
    print_applied(&apply.run(&service.admin, NAME).await.map_err(Problem::for_operator)?, false);
    Ok(())
}

async fn reload_on_change(service: &Arc<Service>, folder: &Path, mut loaded: Vec<Stamp>) {
    let mut previous = loaded.clone();
    loop {
        tokio::time::sleep(POLL).await;
        let current = file_stamps(folder);
        // An editor may write a file in several steps, so the folder must hold still first.
        if current == previous && current != loaded {
            loaded = current.clone();
            if let Err(error) = async { load(service, folder, Project::read(folder)?).await }.await {
                super::report(&error);
                eprintln!("The project is still served as it was before the change.");
            }
        }
        previous = current;
    }
}

type Stamp = (PathBuf, u64, Option<SystemTime>);

fn file_stamps(folder: &Path) -> Vec<Stamp> {
    let walk = |(name, depth)| WalkDir::new(folder.join(name)).max_depth(depth).follow_links(true).sort_by_file_name();
    let stamp = |entry: DirEntry| {
        let metadata = entry.metadata().ok().filter(fs::Metadata::is_file)?;
        Some((entry.into_path(), metadata.len(), metadata.modified().ok()))
    };
    [(api::FILE_NAME, 0), (SQLITE_SETUP, 0), ("plugins", 1), ("releases", 5)]
        .into_iter()
        .flat_map(walk)
        .flatten()
        .filter_map(stamp)
        .collect()
}

fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

fn curl_line(Draft { definition, .. }: &Draft, url: &str, token: &str) -> Option<String> {
    let document = check::example(&RequestSchema::new(definition, &Default::default()).ok()?)?;
    let path = definition.route.fill(|_| "1".into());
    let query = document.get("query").map(|query| format!("?{}", form::encode(query, FormLists::Repeated)));
    let listed = definition.listed_media_types();
    let takes = |media_type| listed.as_ref().is_none_or(|listed| listed.format_of(media_type).is_some());
    let is_form = definition.canonicalizer.name == "form" || !takes("application/json");
    let key = format!("{}: try-{:04x}", definition.key_header_as_shown(), rand::random::<u16>());
    let (method, target) = (definition.route.method(), quote(&format!("{url}{path}{}", query.unwrap_or_default())));
    let line = format!("curl -i -X {method} {target} -H 'Authorization: Bearer {token}' -H {}", quote(&key));
    Some(match document.get("body") {
        None => line,
        Some(_) if is_form && !takes("application/x-www-form-urlencoded") => return None,
        Some(body) if is_form => {
            format!("{line} -d {}", quote(&form::encode(body, FormLists::Indexed)))
        }
        Some(body) => format!("{line} -H 'Content-Type: application/json' -d {}", quote(&body.to_string())),
    })
}

//! `canonhost token`.

use super::arguments::{Arguments, ListTokens, RevokeToken};
use super::client::Client;
use super::output::{self, Listing, say};
use crate::protocol::Scope;
use crate::service::admin::tokens::CreateToken;
use crate::service::admin::{Token, TokenRole};

#[derive(clap::Subcommand)]
pub enum TokenCommand {
    /// Print a new token. It is shown this once, since only its hash is stored
    Create(Holder),
    /// List tokens, without their secrets
    List(Listing<ListTokens>),
    /// Revoke a token on every host at once
    Revoke(RevokeToken),
}

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("holder").required(true))]
pub struct Holder {
    /// For a client, whose keys belong to this scope
    #[arg(long, group = "holder", value_name = "NAME")]
    scope: Option<Scope>,
    /// For your own application or gateway, which names the scope in Canonhost-Scope
    #[arg(long, group = "holder", value_name = "NAME", num_args = 0..=1, default_missing_value = "delegate")]
    delegate: Option<Scope>,
    /// For an operator, under the name that the audit log is to give
    #[arg(long, group = "holder", value_name = "NAME")]
    admin: Option<Scope>,
    /// The operator may look, but change nothing
    #[arg(long, conflicts_with_all = ["scope", "delegate"])]
    read_only: bool,
}

impl TokenCommand {
    pub async fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Create(Holder { scope, delegate, admin, read_only }) => {
                let operator = if read_only { TokenRole::ReadOnly } else { TokenRole::Admin };
                for (role, name) in [(TokenRole::Client, scope), (TokenRole::Delegate, delegate), (operator, admin)] {
                    let Some(name) = name else { continue };
                    say!("{}", Client::new()?.send(CreateToken { role, name }).await?.token);
                }
            }
            Self::List(listing) => {
                let row = |token: Token| {
                    let revoked = output::or_dash(token.revoked_at_ms.map(output::time));
                    [token.id, token.role.name().into(), token.name, output::time(token.created_at_ms), revoked]
                };
                listing.print(["ID", "ROLE", "NAME", "CREATED", "REVOKED"], row).await?;
            }
            Self::Revoke(revoke) => {
                revoke.send().await?;
                say!("revoked");
            }
        }
        Ok(())
    }
}

//! What commands print.

use std::io::Write;

use super::arguments::Arguments;
use super::client::Client;
use crate::service::admin::Command;

/// Like `println!`, but text from users and plugins cannot steer the terminal, and a closed pipe is no panic.
macro_rules! say {
    ($($format:tt)*) => { $crate::cli::output::line(&format!($($format)*)) };
}
pub(super) use say;

pub fn line(text: &str) {
    _ = writeln!(std::io::stdout(), "{}", printable(text));
}

pub fn printable(text: &str) -> String {
    text.replace(|character: char| character.is_control() && !matches!(character, '\n' | '\t'), "\u{fffd}")
}

pub fn json(value: &impl serde::Serialize) -> anyhow::Result<()> {
    _ = writeln!(std::io::stdout(), "{}", serde_json::to_string_pretty(value)?);
    Ok(())
}

pub fn time(milliseconds: i64) -> String {
    jiff::Timestamp::from_second(milliseconds / 1000).map(|time| time.to_string()).unwrap_or_default()
}

pub fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
    let rows: Vec<_> = [header.map(str::to_owned)].into_iter().chain(rows).collect();
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0));
    for row in rows {
        let cells: Vec<_> =
            row.iter().zip(widths).map(|(cell, width)| format!("{:width$}", cell.replace('\n', " "))).collect();
        line(cells.join("  ").trim_end());
    }
}

#[derive(clap::Args)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Format {
    /// Sends a command, and prints its answer as JSON or through `in_words`.
    pub async fn print<C: Command>(&self, command: C, in_words: impl FnOnce(C::Output)) -> anyhow::Result<()> {
        let answer = Client::new()?.send(command).await?;
        if self.json {
            return json(&answer);
        }
        in_words(answer);
        Ok(())
    }
}

#[derive(clap::Args)]
pub struct Listing<A: Arguments> {
    #[command(flatten)]
    arguments: A,
    #[command(flatten)]
    format: Format,
}

impl<A: Arguments> Listing<A> {
    pub async fn print_with(self, in_words: impl FnOnce(<A::Command as Command>::Output)) -> anyhow::Result<()> {
        self.format.print(self.arguments.into_command(), in_words).await
    }
}

impl<T, A: Arguments<Command: Command<Output = Vec<T>>>> Listing<A> {
    pub async fn print<const N: usize>(self, header: [&str; N], row: impl Fn(T) -> [String; N]) -> anyhow::Result<()> {
        self.print_with(|listed| table(header, listed.into_iter().map(row))).await
    }
}

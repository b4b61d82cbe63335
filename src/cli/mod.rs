//! The command line: it parses, calls the library and prints.

mod catalog;
mod decide;
mod flags;
mod forecast;
mod import;
mod measure;
mod output;
mod progress;

use std::ffi::OsString;

use clap::{Parser, Subcommand};
use serde_json::Value;

use crate::error::{Error, Result};

/// How long a GPU training run will take, what it will cost, and how sure that is.
#[derive(Parser)]
#[command(name = "runcast", version, max_term_width = 100)]
#[command(
    after_help = "Start with:\n  runcast compare --model llama3-8b --tokens 10B --on 8xh100,8xb200 --tier spot"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// How long will this run take, and what will it cost?
    Run(forecast::RunCommand),
    #[command(flatten)]
    Decide(decide::Command),
    /// Where do one step's time and memory go?
    Step(forecast::StepCommand),
    #[command(flatten)]
    Measure(measure::Command),
    #[command(flatten)]
    Import(import::Command),
    /// The built-in models, GPUs, topologies, offers, spot profiles or stacks
    List(catalog::ListCommand),
    /// One entry's figures, dates and sources
    Show(catalog::ShowCommand),
}

impl Command {
    fn execute(self) -> Result<()> {
        match self {
            Self::Run(command) => command.execute(),
            Self::Decide(command) => command.execute(),
            Self::Step(command) => command.execute(),
            Self::Measure(command) => command.execute(),
            Self::Import(command) => command.execute(),
            Self::List(command) => command.execute(),
            Self::Show(command) => command.execute(),
        }
    }
}

/// Runs a command line for Python, which gets the error, and what `list` or `show` would print.
pub fn evaluate(arguments: impl IntoIterator<Item = OsString>) -> Result<Value> {
    let without_usage = |error: clap::Error| {
        let text = error.to_string();
        let is_cause = |part: &&str| !part.starts_with("Usage:") && !part.starts_with("For more");
        let cause: Vec<_> =
            text.trim_start_matches("error: ").split("\n\n").take_while(is_cause).collect();
        Error::new(cause.join("\n")).usage()
    };
    match Cli::try_parse_from(arguments).map_err(without_usage)?.command {
        Command::List(command) => Ok(command.entries()?.into()),
        Command::Show(command) => Ok(command.whole(&command.entries()?)),
        other => other.execute().map(|()| Value::Null),
    }
}

/// Runs a command line and gives its exit code: 0 for an answer, 1 for a failure, 2 for wrong usage.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    match Cli::try_parse_from(arguments).map(|cli| cli.command.execute()) {
        Ok(Ok(())) => 0,
        Ok(Err(error)) => {
            output::tell(&format!("error: {error}"));
            if error.is_usage() { 2 } else { 1 }
        }
        Err(usage) => {
            // With no stream left to print on, the exit code is all that can be said.
            let _ = usage.print();
            usage.exit_code() as u8
        }
    }
}

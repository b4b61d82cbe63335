//! The commands that read and write users' own files.

mod readers;

use std::path::PathBuf;

use clap::{Args, CommandFactory, Subcommand};

use super::output::to_stdout;
use crate::error::{Error, Result};
use crate::files::OutputFile;
use crate::scenario::Scenario;

#[derive(Subcommand)]
pub enum Command {
    /// Your own topology, prices, spot history or logs, in runcast's form
    #[command(subcommand)]
    Import(readers::Reader),
    /// Write a commented scenario to start from
    Init(InitCommand),
    /// Print the JSON Schema of a scenario, for editors
    Schema,
    /// Print completions for a shell
    Completions {
        #[arg(value_enum, ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub struct InitCommand {
    /// Where to write it; standard output by default
    file: Option<PathBuf>,
}

impl Command {
    pub fn execute(self) -> Result<()> {
        match self {
            Self::Import(reader) => reader.execute(),
            Self::Init(command) => command.execute(),
            Self::Schema => {
                // The draft that editors of TOML know best.
                let generator = schemars::generate::SchemaSettings::draft07().into_generator();
                let schema = generator.into_root_schema_for::<Scenario>();
                to_stdout(|output| writeln!(output, "{:#}", schema.as_value()))
            }
            Self::Completions { shell } => {
                // The generator panics on a closed pipe, so it writes to memory.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut super::Cli::command(), "runcast", &mut script);
                to_stdout(|output| output.write_all(&script))
            }
        }
    }
}

impl InitCommand {
    fn execute(self) -> Result<()> {
        let write =
            |output: &mut dyn std::io::Write| output.write_all(include_bytes!("starter.toml"));
        match self.file {
            Some(path) if path.is_file() => {
                Err(Error::new("exists already").remedy("name a new file").at(path.display()))
            }
            Some(path) => OutputFile::claim(&path)?.write(write),
            None => to_stdout(write),
        }
    }
}

//! Where results go, and in which form.

use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use clap::{Args, ValueEnum};
use serde::Serialize;

use crate::error::{Error, Result};
use crate::files::OutputFile;
use crate::report::{self, Records};
use crate::study::Answer;

#[derive(ValueEnum, Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Format {
    #[default]
    Table,
    Json,
    Csv,
}

#[derive(Args, Debug, Clone, Copy)]
#[command(next_help_heading = "Output")]
pub struct FormatFlag {
    /// The form of the result
    #[arg(long, value_enum, ignore_case = true, default_value_t)]
    pub format: Format,
}

impl FormatFlag {
    /// Prints `whole` as JSON, its `records` as CSV, or its `table`.
    pub fn print(
        self,
        whole: &impl Serialize,
        records: impl FnOnce() -> Records,
        table: impl FnOnce() -> String,
    ) -> Result<()> {
        to_stdout(|output| match self.format {
            Format::Table => output.write_all(table().as_bytes()),
            Format::Csv => records().write_csv(output),
            Format::Json => serde_json::to_writer_pretty(&mut *output, whole)
                .map_err(io::Error::from)
                .and_then(|()| writeln!(output)),
        })
    }
}

#[derive(Args, Debug, Clone)]
pub struct OutputFlags {
    #[command(flatten)]
    format: FormatFlag,
    /// Also write a row for each trial
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    trials_csv: Option<PathBuf>,
}

/// The destinations of an answer, found writable before the work begins.
pub struct Outputs {
    format: FormatFlag,
    trials_csv: Option<OutputFile>,
}

impl OutputFlags {
    pub fn claim(&self) -> Result<Outputs> {
        Ok(Outputs { format: self.format, trials_csv: claim(&self.trials_csv)? })
    }
}

pub fn claim(path: &Option<PathBuf>) -> Result<Option<OutputFile>> {
    path.as_deref().map(OutputFile::claim).transpose()
}

impl Outputs {
    pub fn deliver(&self, answer: &Answer, table: fn(&Answer) -> String) -> Result<()> {
        if let Some(file) = &self.trials_csv {
            file.write(|output| report::write_trials(&answer.results, output))?;
        }
        self.format.print(answer, || Records::of(&answer.results), || table(answer))
    }
}

/// A reader that has seen enough, such as `head`, is no failure.
pub fn to_stdout(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut output = BufWriter::new(io::stdout().lock());
    match write(&mut output).and_then(|()| output.flush()) {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::new(cause).at("standard output"))
        }
        _ => Ok(()),
    }
}

/// Writes to standard error, where `eprintln!` would panic if that is closed.
pub fn tell(message: &str) {
    let _ = writeln!(io::stderr(), "{message}");
}

//! The commands that meet measurements: `predict`, `collective` and `calibrate`.

mod calibrate;
mod predict;

use std::io::{self, Write};

use clap::Subcommand;

use crate::error::Result;
use crate::report::{CsvWriter, Records};

#[derive(Subcommand)]
pub enum Command {
    /// Step time and memory for each row of a table of runs
    Predict(predict::PredictCommand),
    /// The time of a collective, or of each one in a table
    Collective(predict::CollectiveCommand),
    /// Fit the step model to your measurements, as a file for --pilot
    Calibrate(Box<calibrate::CalibrateCommand>),
}

impl Command {
    pub fn execute(self) -> Result<()> {
        match self {
            Self::Predict(command) => command.execute(),
            Self::Collective(command) => command.execute(),
            Self::Calibrate(command) => command.execute(),
        }
    }
}

fn write_csv(records: &Records, output: impl Write) -> io::Result<()> {
    let mut csv = CsvWriter::new(output);
    records.write_rows(&mut csv).and_then(|()| csv.finish())
}

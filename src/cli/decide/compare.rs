//! `compare`.

use std::path::PathBuf;

use clap::Args;

use crate::cli::flags::{ScenarioFlags, StudyFlags};
use crate::cli::output::OutputFlags;
use crate::error::Result;
use crate::report;

#[derive(Args)]
pub struct CompareCommand {
    /// Scenarios, in TOML or JSON
    scenarios: Vec<PathBuf>,
    #[command(flatten)]
    flags: ScenarioFlags,
    #[command(flatten)]
    study: StudyFlags,
    #[command(flatten)]
    output: OutputFlags,
}

impl CompareCommand {
    pub fn execute(self) -> Result<()> {
        let outputs = self.output.claim()?;
        let comparison = self.flags.comparison(&self.scenarios)?;
        outputs.deliver(
            &self.study.with_study(|study| study.compare(&comparison))?,
            report::forecasts_table,
        )
    }
}

//! `sensitivity`.

use std::path::PathBuf;

use clap::Args;

use crate::cli::flags::{ScenarioFlags, StudyFlags};
use crate::cli::output::OutputFlags;
use crate::error::Result;
use crate::report::decisions::{sensitivity_records, sensitivity_table};

#[derive(Args)]
#[command(
    arg_required_else_help = true,
    after_help = "Example:\n  runcast sensitivity --model llama3-8b --tokens 10B --on 8xh100"
)]
pub struct SensitivityCommand {
    /// A scenario, in TOML or JSON
    scenario: Option<PathBuf>,
    #[command(flatten)]
    flags: ScenarioFlags,
    #[command(flatten)]
    study: StudyFlags,
    #[command(flatten)]
    output: OutputFlags,
}

impl SensitivityCommand {
    pub fn execute(self) -> Result<()> {
        let outputs = self.output.claim()?;
        let job = self.flags.comparison(self.scenario.as_slice())?;
        let draft = job.only("sensitivity")?;
        let answer = self.study.with_jobs(&job, |study| study.sensitivity(&draft))?;
        outputs.write_files(&answer)?;
        outputs.format.print(
            &answer,
            || sensitivity_records(&answer),
            || sensitivity_table(&answer),
        )
    }
}

//! `compare`.

use clap::Args;

use super::DayValueFlag;
use crate::cli::flags::{GridFlags, StudyFlags};
use crate::cli::output::OutputFlags;
use crate::error::Result;
use crate::report::decisions::comparison_table;
use crate::study::Comparison;

#[derive(Args)]
#[command(
    arg_required_else_help = true,
    after_help = "Example:\n  runcast compare --model llama3-8b --tokens 10B --on 8xh100,8xb200"
)]
pub struct CompareCommand {
    #[command(flatten)]
    day: DayValueFlag,
    #[command(flatten)]
    grid: GridFlags,
    #[command(flatten)]
    study: StudyFlags,
    #[command(flatten)]
    output: OutputFlags,
}

impl CompareCommand {
    pub fn execute(self) -> Result<()> {
        let outputs = self.output.claim()?;
        let job = Comparison { usd_per_day: self.day.usd_per_day, ..self.grid.comparison()? };
        outputs.deliver(
            &self.study.with_jobs(&job, |study| outputs.explain(study, study.compare(&job)?))?,
            comparison_table,
        )
    }
}

//! `sweep`.

use clap::Args;

use crate::cli::flags::{GridFlags, StudyFlags};
use crate::cli::output::{Format, OutputFlags, to_stdout};
use crate::error::Result;
use crate::report::decisions::{
    sweep_columns, write_sweep_csv, write_sweep_json, write_sweep_table,
};
use crate::study::{Shard, Sweep};

#[derive(Args)]
#[command(
    arg_required_else_help = true,
    after_help = "Example:\n  runcast sweep --model llama3-8b --tokens 10B --gpu h100 --vary gpus=8..64:x2"
)]
pub struct SweepCommand {
    /// Only one of N equal parts, counted from 1; the parts in order are the whole sweep
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    #[command(flatten)]
    grid: GridFlags,
    #[command(flatten)]
    study: StudyFlags,
    #[command(flatten)]
    output: OutputFlags,
}

impl SweepCommand {
    pub fn execute(self) -> Result<()> {
        let outputs = self.output.claim()?;
        let jobs = self.grid.comparison()?;
        let mut sweep = Sweep::new(&jobs)?;
        (sweep.shard, sweep.keep_trials) = (self.shard.unwrap_or_default(), outputs.wants_trials());
        let keys = sweep.varied_keys();
        self.study.with_jobs(&jobs, |study| {
            outputs.stream(&keys, study.sweep_points(&sweep)?, |rows| match outputs.format.format {
                Format::Table => to_stdout(|output| write_sweep_table(rows, output)),
                Format::Json => to_stdout(|output| write_sweep_json(rows, output)),
                Format::Csv => {
                    let columns = sweep_columns(&keys)?;
                    outputs.format.print_csv(|csv| write_sweep_csv(&columns, rows, csv))
                }
            })
        })
    }
}

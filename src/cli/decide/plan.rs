//! `plan`.

use std::mem::take;
use std::path::PathBuf;

use clap::Args;

use super::DayValueFlag;
use crate::cli::flags::{ScenarioFlags, StudyFlags};
use crate::cli::output::{self, OutputFlags};
use crate::error::Result;
use crate::report::decisions::{plan_file, plan_table};
use crate::scenario::Policy;
use crate::study::{Comparison, PlanOptions};

#[derive(Args)]
#[command(
    arg_required_else_help = true,
    after_help = "Example:\n  runcast plan --model llama3-8b --tokens 100B --deadline 10d"
)]
pub struct PlanCommand {
    /// A scenario, in TOML or JSON; what it leaves out is searched
    scenario: Option<PathBuf>,
    /// The chance with which the deadline and the budget must each hold, such as 0.9 or 90%
    #[arg(long, default_value_t = PlanOptions::default().confidence, value_parser = share)]
    confidence: f64,
    #[command(flatten)]
    day: DayValueFlag,
    /// No cluster smaller than this
    #[arg(long, value_name = "COUNT")]
    min_gpus: Option<u32>,
    /// No cluster larger than this
    #[arg(long, value_name = "COUNT")]
    max_gpus: Option<u32>,
    /// Save the plan as a scenario, with the trainer's settings; JSON if the name ends in .json
    #[arg(long, short = 'o', value_name = "FILE")]
    save: Option<PathBuf>,
    #[command(flatten)]
    flags: ScenarioFlags,
    #[command(flatten)]
    study: StudyFlags,
    #[command(flatten)]
    output: OutputFlags,
}

fn share(text: &str) -> Result<f64, &'static str> {
    let (number, whole) = text.trim().strip_suffix('%').map_or((text, 1.0), |it| (it, 100.0));
    number.trim().parse().map(|number: f64| number / whole).or(Err("write it like 0.95 or 95%"))
}

impl PlanCommand {
    pub fn execute(mut self) -> Result<()> {
        let (outputs, save) = (self.output.claim()?, output::claim(&self.save)?);
        // Here these lists say what the search may choose from.
        let topology = take(&mut self.flags.topology);
        let policy = take(&mut self.flags.policy).into_iter().map(|name| name.parse::<Policy>());
        let policy = policy.collect::<Result<_>>().map_err(|error| error.at("--policy").usage())?;
        let job = self.flags.comparison(self.scenario.as_slice())?;
        let job = Comparison { usd_per_day: self.day.usd_per_day, ..job };
        let Self { confidence, min_gpus, max_gpus, .. } = self;
        let options = PlanOptions { confidence, topology, policy, min_gpus, max_gpus };
        let answer = self
            .study
            .with_jobs(&job, |study| outputs.explain(study, study.plan(&job, &options)?))?;
        if let Some((file, path)) = save.zip(self.save) {
            match plan_file(&answer, &path)? {
                Some(text) => file.write(|output| output.write_all(text.as_bytes()))?,
                None => output::tell(&format!(
                    "warning: no plan meets the goal, so {} was not written",
                    path.display()
                )),
            }
        }
        outputs.deliver(&answer, plan_table)
    }
}

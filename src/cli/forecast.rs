//! `run` and `step`.

use std::path::PathBuf;

use clap::Args;

use super::flags::{ScenarioFlags, StudyFlags};
use super::output::{self, OutputFlags};
use crate::error::{Error, Result};
use crate::report;
use crate::scenario::Draft;
use crate::step::Folding;
use crate::study::Comparison;

#[derive(Args)]
pub struct RunCommand {
    /// A scenario, in TOML or JSON
    scenario: Option<PathBuf>,
    #[command(flatten)]
    flags: ScenarioFlags,
    #[command(flatten)]
    study: StudyFlags,
    #[command(flatten)]
    output: OutputFlags,
}

impl RunCommand {
    pub fn execute(self) -> Result<()> {
        let outputs = self.output.claim()?;
        let draft = only_draft(&self.flags.comparison(self.scenario.as_slice())?, "run")?;
        outputs.deliver(&self.study.with_study(|study| study.run(&draft))?, report::forecasts_table)
    }
}

#[derive(Args)]
pub struct StepCommand {
    /// A scenario, in TOML or JSON
    scenario: Option<PathBuf>,
    /// Simulate every rank, instead of one for each class of equal ranks
    #[arg(long)]
    every_rank: bool,
    /// Also write the step's timeline, for Perfetto
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    #[command(flatten)]
    flags: ScenarioFlags,
    #[command(flatten)]
    study: StudyFlags,
    #[command(flatten)]
    output: OutputFlags,
}

impl StepCommand {
    pub fn execute(self) -> Result<()> {
        let (outputs, trace) = (self.output.claim()?, output::claim(&self.trace)?);
        let folding = if self.every_rank { Folding::EveryRank } else { Folding::EqualRanks };
        let comparison = Comparison {
            providers: Vec::new(),
            tiers: Vec::new(),
            ..self.flags.comparison(self.scenario.as_slice())?
        };
        let answer = self.study.with_study(|study| {
            if let Some(file) = &trace {
                let spans = study.timeline(&only_draft(&comparison, "--trace")?, folding)?;
                file.write(|output| report::write_trace(&spans, output))?;
            }
            study.step(&comparison.expand()?, folding)
        })?;
        outputs.deliver(&answer, report::step_table)
    }
}

pub fn only_draft(comparison: &Comparison, user: &str) -> Result<Draft> {
    let several = |_| {
        let cause = format!("`{user}` takes one cluster, provider and tier");
        Error::new(cause).remedy("use `runcast compare` for several").usage()
    };
    <[Draft; 1]>::try_from(comparison.expand()?).map(|[draft]| draft).map_err(several)
}

//! Flags that mean the same in every command that takes them.

use std::path::PathBuf;

use clap::Args;

use super::progress;
use crate::error::{Error, Result};
use crate::scenario::Draft;
use crate::study::{Comparison, Study};

/// Flags that override the scenario.
#[derive(Args, Debug, Clone, Default)]
#[command(next_help_heading = "Scenario")]
pub struct ScenarioFlags {
    /// A built-in model, a model file, a Hugging Face config.json, or a size such as 30B
    #[arg(long)]
    model: Option<String>,
    /// The work in tokens, such as 10B
    #[arg(long, allow_hyphen_values = true)]
    tokens: Option<String>,
    /// The work in samples, which need their length stated
    #[arg(long, allow_hyphen_values = true)]
    samples: Option<String>,
    /// Passes over the tokens or samples
    #[arg(long, allow_hyphen_values = true)]
    epochs: Option<String>,
    /// Tokens in a sequence
    #[arg(long, allow_hyphen_values = true)]
    seq_len: Option<String>,
    /// full, lora or qlora
    #[arg(long)]
    method: Option<String>,
    /// fp32, tf32, fp16, bf16, fp8, fp8-rowwise, mxfp8 or nvfp4
    #[arg(long)]
    precision: Option<String>,
    /// The software; see `runcast list stacks`
    #[arg(long)]
    stack: Option<String>,
    /// The cluster, such as 8xh100 or 8xh100+8xh200; several with commas
    #[arg(long, value_name = "COUNTxTOPOLOGY", value_delimiter = ',')]
    on: Vec<String>,
    /// Who to rent from; several with commas
    #[arg(long, value_delimiter = ',')]
    provider: Vec<String>,
    /// on-demand, spot, reserved or owned; several with commas
    #[arg(long, value_delimiter = ',')]
    tier: Vec<String>,
    /// The time by which it should be done, such as 10d
    #[arg(long, allow_hyphen_values = true)]
    deadline: Option<String>,
    /// The most that it should cost, in dollars
    #[arg(long, allow_hyphen_values = true)]
    budget: Option<String>,
    /// Any scenario key, such as layout.tp=4
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

impl ScenarioFlags {
    /// The files with the flags applied; with no file, the flags alone.
    pub fn comparison(&self, files: &[PathBuf]) -> Result<Comparison> {
        let mut drafts: Vec<_> =
            files.iter().map(|file| Draft::open(file)).collect::<Result<_>>()?;
        drafts.resize_with(drafts.len().max(1), Draft::default);
        drafts.iter_mut().try_for_each(|draft| self.apply(draft))?;
        Ok(Comparison {
            drafts,
            clusters: self.on.clone(),
            providers: self.provider.clone(),
            tiers: self.tier.clone(),
        })
    }

    fn apply(&self, draft: &mut Draft) -> Result<()> {
        let flags = [
            ("--model", "workload.model", &self.model),
            ("--tokens", "workload.tokens", &self.tokens),
            ("--samples", "workload.samples", &self.samples),
            ("--epochs", "workload.epochs", &self.epochs),
            ("--seq-len", "workload.seq_len", &self.seq_len),
            ("--method", "workload.method", &self.method),
            ("--precision", "workload.precision", &self.precision),
            ("--stack", "workload.stack", &self.stack),
            ("--deadline", "goal.deadline", &self.deadline),
            ("--budget", "goal.budget", &self.budget),
        ];
        for (flag, key, text) in flags {
            text.as_ref().map(|text| draft.set_text(key, text, flag)).transpose()?;
        }
        self.set.iter().try_for_each(|pair| {
            let (key, text) = split_assignment(pair, "--set")?;
            draft.set_text(key, text, "--set")
        })
    }
}

pub fn split_assignment<'a>(pair: &'a str, flag: &str) -> Result<(&'a str, &'a str)> {
    let wrong = || {
        Error::new(format!("`{pair}` has no `=`"))
            .remedy("write it like layout.tp=4")
            .at(flag)
            .usage()
    };
    pair.split_once('=').ok_or_else(wrong)
}

/// Flags on how scenarios are studied.
#[derive(Args, Debug, Clone)]
#[command(next_help_heading = "Simulation")]
pub struct StudyFlags {
    /// Measured runs, a log, or a file from `calibrate`, to correct the step model
    #[arg(long, value_name = "FILE")]
    pub pilot: Vec<PathBuf>,
    /// Trials of each scenario
    #[arg(long, default_value_t = Study::DEFAULT_TRIALS)]
    trials: u32,
    /// The same seed gives the same results
    #[arg(long, default_value_t = Study::DEFAULT_SEED)]
    seed: u64,
    /// Threads to use; all cores by default
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
}

impl StudyFlags {
    /// Does `work` on the threads asked for, with a progress bar if it takes a while.
    pub fn with_study<T: Send>(&self, work: impl FnOnce(&Study) -> Result<T> + Send) -> Result<T> {
        let threads =
            rayon::ThreadPoolBuilder::new().num_threads(self.threads.map_or(0, usize::from));
        threads.build().map_err(Error::new)?.install(|| {
            let study = Study::new(self.trials, self.seed, &self.pilot)?;
            progress::shown_during(&study.progress, || work(&study))
        })
    }
}

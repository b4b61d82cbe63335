//! Flags that mean the same in every command that takes them.

use std::path::PathBuf;

use clap::Args;
use serde::Serialize;

use super::progress;
use crate::error::{Error, Result};
use crate::scenario::Draft;
use crate::study::{Comparison, Flags, Study};

/// Flags that override the scenario.
#[derive(Args, Serialize, Debug, Clone, Default)]
#[command(next_help_heading = "Scenario")]
pub struct ScenarioFlags {
    /// A built-in model, a model file, a Hugging Face config.json, or a size such as 30B; several
    /// with commas
    #[arg(long)]
    model: Option<String>,
    /// The work in tokens, such as 10B
    #[arg(long, allow_hyphen_values = true)]
    tokens: Option<String>,
    /// The work in samples, which need their length stated
    #[arg(long, allow_hyphen_values = true)]
    samples: Option<String>,
    /// The work in optimizer steps
    #[arg(long, allow_hyphen_values = true)]
    steps: Option<String>,
    /// Passes over the tokens or samples
    #[arg(long, allow_hyphen_values = true)]
    epochs: Option<String>,
    /// Tokens in a sequence
    #[arg(long, allow_hyphen_values = true)]
    seq_len: Option<String>,
    /// Sequences or images in a step, over all GPUs
    #[arg(long, allow_hyphen_values = true, aliases = ["batch", "global-batch-size"])]
    global_batch: Option<String>,
    /// full, lora or qlora; several with commas
    #[arg(long)]
    method: Option<String>,
    /// fp32, tf32, fp16, bf16, fp8, fp8-rowwise, mxfp8 or nvfp4; several with commas
    #[arg(long)]
    precision: Option<String>,
    /// How many times the work it takes to reach the same quality, such as 1.1 in a low precision
    #[arg(long, allow_hyphen_values = true)]
    token_factor: Option<String>,
    /// How often the job is done, one time after the other
    #[arg(long, allow_hyphen_values = true)]
    repeats: Option<String>,
    /// The software; see `runcast list stacks`; several with commas
    #[arg(long)]
    stack: Option<String>,
    /// The cluster: 8xh100, 8xh100+8xh200, or 8xb200:precision=fp8 with keys of its own; several
    /// with commas
    #[arg(long, value_name = "COUNTxTOPOLOGY", value_delimiter = ',')]
    on: Vec<String>,
    /// The kind of node alone, such as h100; several with commas
    #[arg(long, value_delimiter = ',', visible_alias = "gpu")]
    pub topology: Vec<String>,
    /// The number of GPUs alone
    #[arg(long, allow_hyphen_values = true)]
    gpus: Option<String>,
    /// A step as you measured it on this cluster, such as 12s; --pilot carries it to others
    #[arg(long, allow_hyphen_values = true)]
    step_time: Option<String>,
    /// Who to rent from; several with commas
    #[arg(long, value_delimiter = ',')]
    provider: Vec<String>,
    /// on-demand, spot, reserved or owned; several with commas
    #[arg(long, value_delimiter = ',')]
    tier: Vec<String>,
    /// On losing spot nodes: wait, failover, fallback, deadline or elastic; several with commas
    #[arg(long, value_delimiter = ',')]
    pub policy: Vec<String>,
    /// Your own price, in dollars a GPU-hour
    #[arg(long, allow_hyphen_values = true)]
    gpu_price: Option<String>,
    /// Your own price, in dollars a node-hour
    #[arg(long, allow_hyphen_values = true)]
    price: Option<String>,
    /// The time by which it should be done, such as 10d, or a date
    #[arg(long, allow_hyphen_values = true)]
    deadline: Option<String>,
    /// The most that it should cost, in dollars, such as 200 or 50k
    #[arg(long, allow_hyphen_values = true)]
    budget: Option<String>,
    /// For a run in progress: the steps that it has saved
    #[arg(long, allow_hyphen_values = true)]
    steps_done: Option<String>,
    /// For a run in progress: the time that it has taken of the deadline
    #[arg(long, allow_hyphen_values = true)]
    elapsed: Option<String>,
    /// For a run in progress: the dollars that it has taken of the budget
    #[arg(long, allow_hyphen_values = true)]
    spent: Option<String>,
    /// Any scenario key, such as layout.tp=4
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
}

impl ScenarioFlags {
    /// The files with the flags applied; with no file, the flags alone.
    pub fn comparison(&self, files: &[PathBuf]) -> Result<Comparison> {
        comparison(self, files)
    }
}

/// Flags for a grid of scenarios.
#[derive(Args, Serialize, Debug, Clone, Default)]
pub struct GridFlags {
    /// Scenarios, in TOML or JSON
    #[serde(skip)]
    scenarios: Vec<PathBuf>,
    /// A key and its values, such as gpus=8,16 or gpus=8..512:x2 or checkpoint.interval=1h..4h:1h
    #[arg(long, value_name = "KEY=A,B,C")]
    vary: Vec<String>,
    #[command(flatten)]
    #[serde(flatten)]
    flags: ScenarioFlags,
}

impl GridFlags {
    pub fn comparison(&self) -> Result<Comparison> {
        comparison(self, &self.scenarios)
    }
}

fn comparison(flags: &impl Serialize, files: &[PathBuf]) -> Result<Comparison> {
    let drafts = files.iter().map(|file| Draft::open(file)).collect::<Result<_>>()?;
    let flags = serde_json::to_value(flags).and_then(serde_json::from_value::<Flags>);
    flags.map_err(Error::new)?.comparison(drafts)
}

/// Flags on how scenarios are studied.
#[derive(Args, Debug, Clone)]
#[command(next_help_heading = "Simulation")]
pub struct StudyFlags {
    /// Measured runs, a log, or a file from `calibrate`, to correct the step model
    #[arg(long, value_name = "FILE")]
    pub pilot: Vec<PathBuf>,
    /// Trials of each scenario; 10000 by default, or fewer for a very long run
    #[arg(long)]
    trials: Option<u32>,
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
        self.with_jobs(&Comparison::default(), work)
    }

    /// The same, where a training log among the pilots is a run of one of `jobs`.
    pub fn with_jobs<T: Send>(
        &self,
        jobs: &Comparison,
        work: impl FnOnce(&Study) -> Result<T> + Send,
    ) -> Result<T> {
        let threads =
            rayon::ThreadPoolBuilder::new().num_threads(self.threads.map_or(0, usize::from));
        threads.build().map_err(Error::new)?.install(|| {
            let study = Study::for_jobs(self.trials, self.seed, &self.pilot, jobs)?;
            progress::shown_during(&study.progress, || work(&study))
        })
    }
}

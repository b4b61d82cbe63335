//! Studies: the two simulations joined, repeated, and turned into answers.

mod answer;
mod candidate;
mod compare;
mod forecast;
mod monte_carlo;
mod statistics;

pub use answer::Answer;
pub use candidate::Candidate;
pub use compare::{Comparison, Verdict};
pub use forecast::*;
pub use statistics::{Distribution, Sample};

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use crate::calibration::Calibration;
use crate::error::{Error, Result, within};

/// The most trials of one scenario.
pub const MAX_TRIALS: u32 = 10_000_000;

/// How scenarios are studied: with how many trials, which luck and which calibration.
#[derive(Debug)]
pub struct Study {
    /// Trials of each scenario.
    pub trials: u32,
    /// The same seed gives the same results on any number of threads.
    pub seed: u64,
    /// Shared with whoever shows progress or wants to stop the work.
    pub progress: Arc<Progress>,
    calibration: Calibration,
    steps: candidate::StepCache,
}

impl Study {
    /// Trials of each scenario, unless more or fewer are asked for.
    pub const DEFAULT_TRIALS: u32 = 10_000;
    /// The seed, unless another is asked for.
    pub const DEFAULT_SEED: u64 = 1;

    /// A study whose step model is corrected by `pilots`: measured runs, logs or calibrations.
    pub fn new(trials: u32, seed: u64, pilots: &[PathBuf]) -> Result<Self> {
        Ok(Self {
            trials: within("--trials", trials, 1..=MAX_TRIALS).map_err(Error::usage)?,
            seed,
            progress: Arc::default(),
            calibration: Calibration::with_pilots(pilots)?,
            steps: candidate::StepCache::default(),
        })
    }
}

/// How far the work has come, and a way to stop it from another thread.
#[derive(Debug, Default)]
pub struct Progress {
    done: AtomicU64,
    total: AtomicU64,
    stopped: AtomicBool,
}

impl Progress {
    /// Units of work done, and known so far.
    pub fn counts(&self) -> (u64, u64) {
        (self.done.load(Ordering::Relaxed), self.total.load(Ordering::Relaxed))
    }

    /// Makes the study end soon, with an error.
    pub fn stop(&self) {
        self.stopped.store(true, Ordering::Relaxed);
    }

    fn expect(&self, units: u64) {
        self.total.fetch_add(units, Ordering::Relaxed);
    }

    fn advance(&self, units: u64) -> Result<()> {
        self.done.fetch_add(units, Ordering::Relaxed);
        if self.stopped.load(Ordering::Relaxed) { Err(Error::new("stopped")) } else { Ok(()) }
    }
}

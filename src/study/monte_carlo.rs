//! Trials of a candidate, on all cores and in a fixed order.

use rayon::prelude::*;

use super::answer::Answer;
use super::forecast::{Forecast, RunSummary};
use super::{Candidate, Study};
use crate::error::{Error, Result};
use crate::luck::Luck;
use crate::run::Trial;
use crate::scenario::Draft;

/// A run is given up as hopeless once trials with this many interruptions in all have not finished.
const HOPELESS_INTERRUPTIONS: u64 = 20_000_000;
/// Batches double from one trial up to this many, so that progress shows and a stop is heard.
const LARGEST_BATCH: usize = 1 << 14;

impl Study {
    /// How long one run will take and what it will cost. A run that is not feasible is an error.
    pub fn run(&self, draft: &Draft) -> Result<Answer> {
        let candidate = self.prepare(draft)?;
        if let Some(reason) = &candidate.forecast.reason {
            return Err(Error::new(reason).at(&candidate.forecast.name));
        }
        Ok(Answer::new(vec![self.forecast(candidate, self.trials)?]))
    }

    /// Completes a candidate's forecast with this many trials.
    pub fn forecast(&self, candidate: Candidate, count: u32) -> Result<Forecast> {
        let trials = self.simulate(&candidate, self.seed, count)?;
        let mut forecast = candidate.forecast;
        if let Some(run) = candidate.run {
            if trials.len() < count as usize {
                let note =
                    format!("Stopped after {} trials, as none of them finished.", trials.len());
                forecast.assumptions.note(note);
            }
            forecast.run = Some(RunSummary::of(&trials, run.steps, &forecast.scenario.goal));
        }
        Ok(Forecast { trials, ..forecast })
    }

    /// The first `count` trials of a seed; none for a candidate that cannot run.
    pub(super) fn simulate(
        &self,
        candidate: &Candidate,
        seed: u64,
        count: u32,
    ) -> Result<Vec<Trial>> {
        let (Some(run), Some(step)) = (&candidate.run, candidate.step_time()) else {
            return Ok(Vec::new());
        };
        let trial = |index: usize| {
            let luck = Luck::new(seed, index as u64);
            run.trial(step.scaled(candidate.doubt.draw(luck)), luck)
        };
        let (count, mut trials) = (count as usize, Vec::<Trial>::with_capacity(count as usize));
        let (mut any_finished, mut interruptions) = (false, 0);
        self.progress.expect(count as u64);
        while trials.len() < count && (any_finished || interruptions < HOPELESS_INTERRUPTIONS) {
            let first = trials.len();
            let end = count.min(first + first.clamp(2, LARGEST_BATCH));
            trials.par_extend((first..end).into_par_iter().map(trial));
            any_finished |= trials[first..].iter().any(|trial| trial.finished);
            interruptions += trials[first..].iter().map(Trial::interruptions).sum::<u64>();
            self.progress.advance((end - first) as u64)?;
        }
        Ok(trials)
    }
}

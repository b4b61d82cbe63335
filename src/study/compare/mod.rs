//! Comparisons: several candidates on shared luck, and where else the verdict holds.

mod naming;
mod providers;

use rayon::prelude::*;

use self::naming::name_by_differences;
use self::providers::{PROVIDER, moved_to, shared_providers};
use super::answer::Answer;
use super::comparison::{Comparison, Point};
use super::verdict::Verdict;
use super::{Forecast, Study};
use crate::error::{Error, Result, within};
use crate::scenario::Draft;

const MAX_TRIALS_HELD: u32 = 2 * super::MAX_TRIALS;

impl Study {
    /// Which candidate is better, by how much, how surely, and what would turn that around.
    pub fn compare(&self, comparison: &Comparison) -> Result<Answer> {
        let (usd_per_day, mut points) = (comparison.day_value()?, comparison.candidates()?);
        // Every trial is kept, to pair it with the others.
        let affordable = MAX_TRIALS_HELD / points.len().max(1) as u32;
        within("--trials", self.trials, 1..=affordable).map_err(Error::usage)?;
        let is_open = |point: &Point| point.draft.get(PROVIDER).is_none();
        let shared = shared_providers(points.iter().filter(|point| is_open(point)))?;
        let all_open = points.iter().all(is_open);
        if let Some(provider) = shared.first() {
            for point in points.iter_mut().filter(|point| is_open(point)) {
                point.draft = moved_to(provider, &point.draft)?;
            }
        }
        let drafts: Vec<_> = points.iter().map(|point| point.draft.clone()).collect();
        let mut results = self.forecasts(&drafts, self.trials)?;
        results.iter_mut().zip(&points).for_each(|(result, at)| result.varied = at.varied.clone());
        name_by_differences(&mut results);

        let Some(mut verdict) = Verdict::of(&results, usd_per_day) else {
            return Ok(Answer::new(results));
        };
        self.look_elsewhere(&mut verdict, &results, &points, usd_per_day)?;
        if all_open {
            verdict
                .text
                .extend(self.cheaper_seller(&results[verdict.best], &points[verdict.best])?);
        }
        let break_even = self.break_even(&results, usd_per_day)?;
        Ok(Answer { verdict: Some(verdict), break_even, ..Answer::new(results) })
    }

    fn forecasts(&self, drafts: &[Draft], trials: u32) -> Result<Vec<Forecast>> {
        // Collected in order first, so that the error is the same on any number of threads.
        let prepared: Vec<_> = drafts.par_iter().map(|draft| self.prepare(draft)).collect();
        let candidates: Vec<_> = prepared.into_iter().collect::<Result<_>>()?;
        candidates.into_iter().map(|candidate| self.forecast(candidate, trials)).collect()
    }
}

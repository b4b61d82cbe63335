//! Figures that several studies read off a result.

use statrs::statistics::Statistics;

use super::Forecast;
use crate::run::Trial;

/// An alternative that costs under this share of the pick is worth a mention.
pub(super) const WELL_BELOW: f64 = 0.9;

/// The tokens in so many of its steps. An image model has none.
pub(super) fn tokens(result: &Forecast, steps: u64) -> Option<f64> {
    let step = result.step.as_ref().filter(|_| result.scenario.workload.seq_len > Some(1))?;
    Some((step.tokens_per_s * step.time_s).round() * steps as f64)
}

/// What candidates are ranked by: the bill, and the worth of the time that they take.
pub(super) fn total_usd(cost_usd: f64, hours: f64, usd_per_day: f64) -> f64 {
    cost_usd + usd_per_day * hours / 24.0
}

/// The events of a trial, which are what one costs to simulate.
pub(super) fn mean_events(trials: &[Trial]) -> f64 {
    trials.iter().map(|trial| f64::from(trial.events)).mean()
}

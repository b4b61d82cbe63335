//! Figures that several studies read off a result.

use super::Forecast;

/// The tokens in so many of its steps. An image model has none.
pub(super) fn tokens(result: &Forecast, steps: u64) -> Option<f64> {
    let step = result.step.as_ref().filter(|_| result.scenario.workload.seq_len > Some(1))?;
    Some((step.tokens_per_s * step.time_s).round() * steps as f64)
}

/// What candidates are ranked by: the bill, and the worth of the time that they take.
pub(super) fn total_usd(cost_usd: f64, hours: f64, usd_per_day: f64) -> f64 {
    cost_usd + usd_per_day * hours / 24.0
}

//! Sensitivity: how far cost and finish move as each input goes over its plausible range.

use rayon::prelude::*;
use serde::Serialize;

use super::what_if::{Dial, Effort, WhatIf};
use super::words::{dollars, duration, figure, percent};
use super::{Answer, Forecast, Study};
use crate::error::Result;
use crate::scenario::Draft;

/// Each input with the factor by which it is lowered and raised. The factors are assumptions;
/// a simulated step has the range of the model's own doubt instead.
const INPUTS: [(&str, Dial, f64); 16] = [
    ("step time", Dial::Step, 1.05),
    ("price", Dial::Price, 1.2),
    ("preemption rate", Dial::Interruptions, 2.0),
    ("wait for capacity", Dial::Key("market.capacity.mean_down"), 2.0),
    ("time between node failures", Dial::Key("failures.node_mtbf"), 2.0),
    ("repair", Dial::Key("failures.repair"), 2.0),
    ("time between hangs", Dial::Key("failures.hang_every"), 2.0),
    ("time between loss spikes", Dial::Key("failures.spike_every"), 2.0),
    ("people's response", Dial::Key("failures.response"), 2.0),
    ("checkpoint save", Dial::Save, 2.0),
    ("first start", Dial::Key("recovery.startup"), 2.0),
    ("restart", Dial::Key("recovery.restart"), 2.0),
    ("evaluation", Dial::Key("evaluation.time"), 2.0),
    ("network rate", Dial::Key("cluster.network_gbps_per_node"), 2.0),
    ("utilisation", Dial::Key("market.owned.utilisation"), 1.2),
    ("hardware lifetime", Dial::Key("market.owned.lifetime"), 1.5),
];

/// What one input does to a result. Each pair is for its low and its high value.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Effect {
    /// The input in plain words.
    pub input: &'static str,
    /// The scenario key that states it.
    pub key: &'static str,
    /// The values that were tried, in plain words.
    pub range: [String; 2],
    /// The same over the present value.
    pub factor: [f64; 2],
    /// The mean bill.
    pub cost_usd: [f64; 2],
    /// The 95th percentile of the time to finish.
    pub p95_hours: [f64; 2],
    /// The distance between the two bills, over the present one.
    pub cost_swing: f64,
    /// The distance between the two times, over the present one.
    pub time_swing: f64,
    /// The standard error of that, from sampling.
    pub time_swing_se: f64,
}

impl Effect {
    /// The part of the swing in time that sampling cannot explain.
    pub fn sure_time_swing(&self) -> f64 {
        (self.time_swing - 2.0 * self.time_swing_se).max(0.0)
    }

    /// What inputs are ranked by.
    pub fn weight(&self) -> f64 {
        self.cost_swing.max(self.sure_time_swing())
    }
}

impl Study {
    /// One run, with the inputs that move it most.
    pub fn sensitivity(&self, draft: &Draft) -> Result<Answer> {
        let answer = self.run(draft)?;
        Ok(Answer { sensitivity: self.effects(&answer.results[0])?, ..answer })
    }

    /// The inputs of any result, those that move its cost or its finish most first.
    pub fn effects(&self, result: &Forecast) -> Result<Vec<Effect>> {
        let effect = |(input, dial, factor)| self.effect(result, input, dial, factor).transpose();
        let mut effects: Vec<_> =
            INPUTS.into_par_iter().filter_map(effect).collect::<Result<_>>()?;
        effects.retain(|effect| effect.cost_swing + effect.time_swing > 0.0);
        effects.sort_by(|a, b| b.weight().total_cmp(&a.weight()));
        Ok(effects)
    }

    fn effect(
        &self,
        result: &Forecast,
        input: &'static str,
        dial: Dial,
        by: f64,
    ) -> Result<Option<Effect>> {
        let what_if = WhatIf::new(self, result, dial, Effort::TAILS)?;
        let Some(what_if) = what_if.filter(|it| it.known().p95_hours.is_finite()) else {
            return Ok(None);
        };
        let factor = match result.step.as_ref().filter(|_| dial == Dial::Step) {
            Some(step) if step.time_p95_s > step.time_s => {
                [step.time_p5_s, step.time_p95_s].map(|seconds| seconds / step.time_s)
            }
            _ if input == "utilisation" => [1.0 / by, by.min(1.0 / what_if.now)],
            _ => [1.0 / by, by],
        };
        // An end at which the run no longer finishes is left at the present value.
        let end =
            |factor| Ok(what_if.at(factor)?.map_or((1.0, what_if.known()), |it| (factor, it)));
        let ends: Result<[_; 2]> = end(factor[0]).and_then(|low| Ok([low, end(factor[1])?]));
        let (ends, known) = (ends?, what_if.known());
        let shown = |factor: f64| match (dial, what_if.now * factor) {
            (Dial::Price, usd) => dollars(usd),
            (Dial::Interruptions, _) => format!("{factor}x"),
            (_, share) if input == "utilisation" => percent(share),
            (_, seconds @ ..120.0) if what_if.is_time => format!("{} s", figure(seconds)),
            (_, seconds) if what_if.is_time => duration(seconds / 3600.0),
            (_, rate) => format!("{} Gb/s", figure(rate)),
        };
        let (cost_usd, p95_hours) = (ends.map(|it| it.1.cost_usd), ends.map(|it| it.1.p95_hours));
        Ok(Some(Effect {
            input,
            key: dial.key(),
            range: ends.map(|(factor, _)| shown(factor)),
            factor: ends.map(|(factor, _)| factor),
            cost_swing: (cost_usd[1] - cost_usd[0]).abs() / known.cost_usd,
            time_swing: (p95_hours[1] - p95_hours[0]).abs() / known.p95_hours,
            time_swing_se: libm::hypot(ends[0].1.p95_error(), ends[1].1.p95_error()),
            cost_usd,
            p95_hours,
        }))
    }
}

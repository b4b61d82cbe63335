//! What a result would come to with one input changed, on the same luck.

use std::array::from_fn;

use serde_json::Value;
use statrs::statistics::Statistics;

use super::measures::{mean_events, total_usd};
use super::{Forecast, RunSummary, Sample, Study};
use crate::error::Result;
use crate::market::Tier;
use crate::run::Trial;
use crate::scenario::Draft;
use crate::units::Time;

/// How many trials each change gets. A run with many interruptions averages its own luck, so it
/// gets fewer: about those that make up this many events, within the two counts.
#[derive(Clone, Copy)]
pub(super) struct Effort(f64, u32, u32);

impl Effort {
    /// The luck is shared, so few trials are enough for a ratio of means.
    pub const MEANS: Self = Self(100_000.0, 50, 1000);
    pub const TAILS: Self = Self(2_000_000.0, 64, 4000);
}

/// A P95's sampling error is read from how it differs between this many parts of the trials.
const PARTS: usize = 8;
const P95_NEIGHBOURS: [f64; 9] = [0.93, 0.935, 0.94, 0.945, 0.95, 0.955, 0.96, 0.965, 0.97];

/// An input that can be multiplied by a factor.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Dial {
    Step,
    Price,
    /// How often spot capacity is taken back.
    Interruptions,
    /// The time to write a checkpoint, given or not.
    Save,
    /// A duration or a number of the resolved scenario.
    Key(&'static str),
}

impl Dial {
    pub fn key(self) -> &'static str {
        match self {
            Self::Step => "step.time",
            Self::Price => "market.usd_per_node_hour",
            Self::Interruptions => "market.capacity.risk",
            Self::Save => "checkpoint.save",
            Self::Key(key) => key,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Outcome {
    pub cost_usd: f64,
    pub hours: f64,
    pub p95_hours: f64,
    /// The same in each part of the trials. In a changed outcome, over that of the unchanged one.
    p95_parts: [f64; PARTS],
    /// For each hour in which the job held its nodes.
    pub preemption_rate: f64,
}

impl Outcome {
    pub fn total_usd(&self, usd_per_day: f64) -> f64 {
        total_usd(self.cost_usd, self.hours, usd_per_day)
    }

    /// The standard error of a changed P95, as a share of the unchanged one.
    pub fn p95_error(&self) -> f64 {
        let parts: Vec<_> = self.p95_parts.iter().filter(|ratio| ratio.is_finite()).collect();
        if parts.len() < 2 {
            0.0
        } else {
            parts.iter().copied().std_dev() / (parts.len() as f64).sqrt()
        }
    }

    fn of(run: &RunSummary) -> Self {
        let held = run.wall_clock_h.mean - run.mean_hours[crate::run::Bucket::Waiting];
        Self {
            cost_usd: run.cost_usd.mean,
            hours: run.wall_clock_h.mean,
            p95_hours: run.wall_clock_h.p95.unwrap_or(f64::INFINITY),
            p95_parts: [1.0; PARTS],
            preemption_rate: run.preemptions.mean / held,
        }
    }
}

/// One dial of one result.
pub(super) struct WhatIf<'a> {
    study: &'a Study,
    draft: Draft,
    dial: Dial,
    /// The dial's value in the result: seconds for a duration.
    pub now: f64,
    pub is_time: bool,
    trials: u32,
    /// The result itself, and what the few trials show with the dial where it is.
    known: Outcome,
    control: Option<Outcome>,
}

impl<'a> WhatIf<'a> {
    /// None where the result has no such input, or too many unfinished trials.
    pub fn new(
        study: &'a Study,
        result: &Forecast,
        dial: Dial,
        effort: Effort,
    ) -> Result<Option<Self>> {
        let (Some(run), Some(step), Some(terms)) = (&result.run, &result.step, &result.terms)
        else {
            return Ok(None);
        };
        let mut draft = Draft::from_tree(result.scenario.to_tree());
        // The horizon follows the changed run.
        draft.remove("goal.horizon");
        let tier = result.scenario.market.tier;
        let given = draft.get(dial.key());
        let time = given.and_then(Value::as_str).and_then(|text| text.parse::<Time>().ok());
        let now = match dial {
            Dial::Step => Some(step.time_s),
            Dial::Price => Some(terms.usd_per_node_hour).filter(|_| tier != Some(Tier::Owned)),
            Dial::Interruptions if run.preemptions.mean == 0.0 => None,
            Dial::Interruptions if draft.get("market.capacity.trace").is_some() => None,
            Dial::Interruptions => given.and_then(Value::as_f64).or(Some(1.0)),
            Dial::Save => time.map(Time::secs).or(Some(terms.save_s)),
            Dial::Key(_) => time
                .filter(|&it| it != Time::NEVER)
                .map(Time::secs)
                .or(given.and_then(Value::as_f64)),
        };
        let Some(now) = now.filter(|&now| now > 0.0) else { return Ok(None) };
        match dial {
            Dial::Step => draft.remove("layout"),
            Dial::Price => {
                ["market.price", "market.discount"].iter().for_each(|key| draft.remove(key))
            }
            _ => {}
        }
        let affordable = effort.0 / mean_events(&result.trials);
        let mut what_if = Self {
            study,
            draft,
            dial,
            now,
            is_time: matches!(dial, Dial::Step | Dial::Save) || time.is_some(),
            trials: (affordable as u32).clamp(effort.1, effort.2).min(study.trials),
            known: Outcome::of(run),
            control: None,
        };
        what_if.control = what_if.sample(1.0)?;
        Ok(what_if.control.is_some().then_some(what_if))
    }

    /// The outcome with the dial at `factor` times its value. None where that cannot be, or does
    /// not finish. The few trials give only the change, which is applied to the result itself.
    pub fn at(&self, factor: f64) -> Result<Option<Outcome>> {
        Ok(self.sample(factor)?.zip(self.control).map(|(there, here)| Outcome {
            cost_usd: self.known.cost_usd * there.cost_usd / here.cost_usd,
            hours: self.known.hours * there.hours / here.hours,
            p95_hours: self.known.p95_hours * there.p95_hours / here.p95_hours,
            p95_parts: from_fn(|part| there.p95_parts[part] / here.p95_parts[part]),
            preemption_rate: there.preemption_rate,
        }))
    }

    pub fn known(&self) -> Outcome {
        self.known
    }

    fn sample(&self, factor: f64) -> Result<Option<Outcome>> {
        let (mut draft, value) = (self.draft.clone(), self.now * factor);
        let value =
            if self.is_time { Time::from_secs(value).to_string().into() } else { value.into() };
        draft.set(self.dial.key(), value, "what if")?;
        let Ok(candidate) = self.study.prepare(&draft) else { return Ok(None) };
        let trials = self.study.simulate(&candidate, self.study.seed, self.trials)?;
        let part =
            |part: usize| &trials[trials.len() * part / PARTS..trials.len() * (part + 1) / PARTS];
        let waiting = trials.iter().map(|it| it.time[crate::run::Bucket::Waiting].hours()).mean();
        let mean_hours = trials.iter().map(|it| it.wall_clock().hours()).mean();
        Ok(p95_hours(&trials).map(|p95| Outcome {
            cost_usd: trials.iter().map(|it| it.cost_usd()).mean(),
            hours: mean_hours,
            p95_hours: p95,
            p95_parts: from_fn(|at| p95_hours(part(at)).unwrap_or(f64::NAN)),
            preemption_rate: trials.iter().map(|it| f64::from(it.preemptions)).mean()
                / (mean_hours - waiting),
        }))
    }
}

/// One order statistic of few trials jumps about; the mean of its neighbours does so less.
fn p95_hours(trials: &[Trial]) -> Option<f64> {
    let hours = Sample::of(trials, |it| it.wall_clock().hours());
    hours.quantile(0.95)?;
    Some(P95_NEIGHBOURS.iter().filter_map(|&share| hours.quantile(share)).mean())
}

//! What a result would come to with one input changed, on the same luck.

use serde_json::Value;
use statrs::statistics::Statistics;

use super::measures::total_usd;
use super::{Forecast, RunSummary, Sample, Study};
use crate::error::Result;
use crate::market::Tier;
use crate::scenario::Draft;
use crate::units::Time;

/// Trials of each change. The luck is shared, so few are enough for a ratio.
const TRIALS: std::ops::RangeInclusive<u32> = 50..=1000;
/// A run with many interruptions averages its own luck, so it gets fewer trials.
const INTERRUPTIONS: f64 = 30_000.0;
const P95_NEIGHBOURS: [f64; 9] = [0.93, 0.935, 0.94, 0.945, 0.95, 0.955, 0.96, 0.965, 0.97];

/// An input that can be multiplied by a factor.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Dial {
    Step,
    Price,
    /// How often spot capacity is taken back.
    Interruptions,
    /// A duration or a number of the resolved scenario.
    Key(&'static str),
}

impl Dial {
    pub fn key(self) -> &'static str {
        match self {
            Self::Step => "step.time",
            Self::Price => "market.usd_per_node_hour",
            Self::Interruptions => "market.capacity.risk",
            Self::Key(key) => key,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Outcome {
    pub cost_usd: f64,
    pub hours: f64,
    pub p95_hours: f64,
    /// For each hour in which the job held its nodes.
    pub preemption_rate: f64,
}

impl Outcome {
    pub fn total_usd(&self, usd_per_day: f64) -> f64 {
        total_usd(self.cost_usd, self.hours, usd_per_day)
    }

    fn of(run: &RunSummary) -> Self {
        let held = run.wall_clock_h.mean - run.mean_hours[crate::run::Bucket::Waiting];
        Self {
            cost_usd: run.cost_usd.mean,
            hours: run.wall_clock_h.mean,
            p95_hours: run.wall_clock_h.p95.unwrap_or(f64::INFINITY),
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
    pub fn new(study: &'a Study, result: &Forecast, dial: Dial) -> Result<Option<Self>> {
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
        let affordable = INTERRUPTIONS / (run.preemptions.mean + run.failures.mean);
        let mut what_if = Self {
            study,
            draft,
            dial,
            now,
            is_time: dial == Dial::Step || time.is_some(),
            trials: (affordable as u32).clamp(*TRIALS.start(), *TRIALS.end()).min(study.trials),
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
        let hours = Sample::new(trials.iter().map(|it| (it.wall_clock().hours(), it.finished)));
        let waiting = trials.iter().map(|it| it.time[crate::run::Bucket::Waiting].hours()).mean();
        let mean_hours = trials.iter().map(|it| it.wall_clock().hours()).mean();
        // One order statistic of few trials jumps about; the mean of its neighbours does so less.
        let around = P95_NEIGHBOURS.map(|share| hours.quantile(share));
        Ok(hours.quantile(0.95).map(|_| Outcome {
            cost_usd: trials.iter().map(|it| it.cost_usd()).mean(),
            hours: mean_hours,
            p95_hours: around.iter().flatten().mean(),
            preemption_rate: trials.iter().map(|it| f64::from(it.preemptions)).mean()
                / (mean_hours - waiting),
        }))
    }
}

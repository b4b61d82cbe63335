//! One trial, by the rules of a run.

use rand::RngExt;
use rand_distr::Exp1;

use super::Run;
use super::ledger::{Bucket, Trial};
use super::progress::Rhythm;
use crate::luck::Luck;
use crate::market::Supply;
use crate::units::Time;

/// A trial that is interrupted this often counts as unfinished.
pub const MAX_INTERRUPTIONS: u64 = 5_000_000;

impl Run {
    /// The time with no interruption and no wait.
    pub fn uninterrupted(&self, step: Time) -> Time {
        let rhythm = Rhythm::new(self, step);
        self.startup
            + rhythm.duration(rhythm.saved_within(0, Time::LONGEST)).max(step * self.steps as i64)
    }

    pub fn trial(&self, step: Time, luck: Luck) -> Trial {
        let rhythm = Rhythm::new(self, step);
        let mut supply = Supply::new(&self.capacity, self.nodes, luck.stream(self.pool));
        let mut faults = luck.stream(self.machines);
        let mut time_to_failure = || match self.node_mtbf {
            Time::NEVER => Time::NEVER,
            mtbf => mtbf.scaled(faults.sample::<f64, _>(Exp1) / f64::from(self.nodes)),
        };
        let mut trial = Trial::default();
        let (mut now, mut reclaim, mut start, mut done) = (Time::ZERO, Time::ZERO, self.startup, 0);
        let mut healthy_for = time_to_failure();
        while now < self.horizon && trial.interruptions() < MAX_INTERRUPTIONS {
            if now >= reclaim {
                let spell = supply.next(now, self.horizon);
                trial.time[Bucket::Waiting] += spell.from.min(self.horizon) - now;
                trial.usd[Bucket::Waiting] += spell.idle_node_hours * self.usd_per_node_hour;
                (now, reclaim) = (spell.from, spell.until);
                if now >= self.horizon {
                    break;
                }
            }
            let (began, failure) = (now, now + healthy_for);
            let stop = reclaim.min(failure).min(self.horizon);
            let training_from = (now + start).min(stop);
            trial.time[Bucket::Starting] += training_from - now;
            start = self.restart;

            let warned = self.notice.map(|notice| reclaim - notice).filter(|&warned| warned < stop);
            let last_try = warned
                .map(|warned| rhythm.until_notice(done, (warned - training_from).max(Time::ZERO)));
            let parked = last_try.filter(|&work| training_from + rhythm.duration(work) <= stop);
            let saved = parked.unwrap_or_else(|| rhythm.saved_within(done, stop - training_from));
            done += saved.steps;
            trial.time[Bucket::Training] += rhythm.step * saved.steps;
            trial.time[Bucket::Checkpoint] += rhythm.save * saved.saves;
            trial.time[Bucket::Evaluating] += saved.evaluating;
            now = training_from + rhythm.duration(saved);
            if done == self.steps as i64 {
                trial.finished = true;
                break;
            }
            let idle = parked.is_some() && training_from < stop;
            let end = if idle { reclaim.min(self.horizon) } else { stop };
            trial.time[if idle { Bucket::Idle } else { Bucket::Lost }] += end - now;
            if healthy_for != Time::NEVER {
                healthy_for -= if idle { now } else { end } - began;
            }
            now = end;
            if now == reclaim {
                trial.preemptions += 1;
            } else if now < self.horizon {
                trial.failures += 1;
                healthy_for = time_to_failure();
                let repaired = (now + self.repair).min(reclaim).min(self.horizon);
                trial.time[Bucket::Repair] += repaired - now;
                now = repaired;
            }
        }
        for (bucket, time) in trial.time.iter().filter(|(bucket, _)| *bucket != Bucket::Waiting) {
            trial.usd[bucket] = time.hours() * f64::from(self.nodes) * self.usd_per_node_hour;
        }
        trial
    }
}

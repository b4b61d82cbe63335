//! How far training gets in a stretch of time, in closed form.

use super::Run;
use crate::units::Time;

/// The rhythm of steps, saves and evaluations at one step time.
pub struct Rhythm {
    pub step: Time,
    pub save: Time,
    steps: i64,
    segment: i64,
    /// Steps between evaluations, and the time that each takes.
    evaluation: Option<(i64, Time)>,
}

/// Work that is safely saved.
#[derive(Debug, Clone, Copy, Default)]
pub struct Saved {
    pub steps: i64,
    pub saves: i64,
    pub evaluating: Time,
}

impl Rhythm {
    pub fn new(run: &Run, step: Time) -> Self {
        let step = step.max(Time::from_nanos(1));
        let in_steps =
            |time: Time| ((time.secs() / step.secs()).round() as i64).clamp(1, i64::MAX / 4);
        let evaluation = run.evaluation.map(|(every, time)| (in_steps(every), time));
        Self {
            step,
            save: run.save,
            steps: run.steps as i64,
            segment: in_steps(run.interval),
            evaluation,
        }
    }

    /// The next `steps` steps after `done`, with their checkpoints.
    fn work(&self, done: i64, steps: i64) -> Saved {
        let evaluations =
            |(every, time): (i64, Time)| time * ((done + steps) / every - done / every);
        Saved {
            steps,
            saves: (steps + self.segment - 1) / self.segment,
            evaluating: self.evaluation.map_or(Time::ZERO, evaluations),
        }
    }

    pub fn duration(&self, work: Saved) -> Time {
        self.step * work.steps + self.save * work.saves + work.evaluating
    }

    /// The most that is saved by regular checkpoints within `time`.
    pub fn saved_within(&self, done: i64, time: Time) -> Saved {
        let left = self.steps - done;
        let whole = time.whole(self.step * self.segment + self.save);
        let segments = |count: i64| self.work(done, count.saturating_mul(self.segment).min(left));
        if self.evaluation.is_none() && (whole + 1).saturating_mul(self.segment) < left {
            return Saved { steps: whole * self.segment, saves: whole, evaluating: Time::ZERO };
        }
        segments(last_where(whole + 1, |count| self.duration(segments(count)) <= time))
    }

    /// What a job tries to save that gets a notice `time` after it began to train.
    pub fn until_notice(&self, done: i64, time: Time) -> Saved {
        // A step is begun if the work before it, less a save that is not due, ends before the notice.
        let begun = |step: i64| {
            let before = self.work(done, step - 1);
            self.duration(Saved { saves: before.steps / self.segment, ..before }) < time
        };
        self.work(done, last_where((self.steps - done).min(time.whole(self.step) + 1), begun))
    }
}

/// The largest count up to `most` that holds, where holding is monotone and 0 always holds.
fn last_where(most: i64, holds: impl Fn(i64) -> bool) -> i64 {
    let (mut low, mut high) = (0, most);
    while low < high {
        let middle = low + (high - low + 1) / 2;
        (low, high) = if holds(middle) { (middle, high) } else { (low, middle - 1) };
    }
    low
}

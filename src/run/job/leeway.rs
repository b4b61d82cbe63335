//! How long a job with a deadline can stay on spot.

use super::{Job, rhythm};
use crate::run::rhythm::Rhythm;
use crate::units::Time;

/// The deadline policy keeps this many standard deviations of lost time in hand for failures.
const RESERVE_SDS: f64 = 3.0;

/// How the job would run on firm nodes.
pub(super) struct OnFirm {
    rhythm: Rhythm,
    /// The mean and the variance of the seconds that failures cost, for each second of running.
    losses: (f64, f64),
}

impl Job<'_> {
    /// The last moment at which to start on spot, and at which to leave a lease that starts now,
    /// such that firm nodes can end the job by `deadline` whenever a preemption comes.
    pub fn leeway(&self, deadline: Time) -> (Time, Time) {
        let (run, spot) = (self.run, &self.rhythm);
        let OnFirm { rhythm: firm, losses: (mean, variance) } = &**self.on_firm.get_or_init(|| {
            let losses = run.failures.losses(run.nodes(), run.restart, run.saving_on_firm.interval);
            Box::new(OnFirm { rhythm: rhythm(run, self.step, (0, false)), losses })
        });
        let work = firm.remaining(self.safe);
        let reserve = mean * work.secs() + RESERVE_SDS * (variance * work.secs()).sqrt();
        let at_risk = spot.exposure() + firm.pause + run.notice.unwrap_or(Time::ZERO) + run.restart;
        let last_start = deadline - (self.start + work + Time::from_secs(reserve) + at_risk);
        // On spot the job saves more often, so it falls behind even while it runs.
        let lag = 1.0 - firm.pace() / spot.pace();
        let leave = if lag > 0.0 {
            self.now + (last_start - self.now).scaled(1.0 / lag)
        } else {
            Time::NEVER
        };
        (last_start, leave)
    }
}

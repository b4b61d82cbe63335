//! From a policy's order to the nodes that the market gives for it.

use super::job::Job;
use crate::market::{Course, Growth};
use crate::units::Time;

/// An elastic job stays this many restarts at one size before it stops to grow.
const RESTARTS_BEFORE_GROWING: i64 = 6;

/// A policy's order to take nodes in a spot zone.
#[derive(Clone, Copy)]
pub(super) struct Order {
    pub zone: usize,
    /// Until then the job waits for them without being asked again, and pays nothing.
    pub patience: Time,
    /// No lease begins after `give_up`, and none lasts beyond `leave`.
    pub give_up: Time,
    pub leave: Time,
    /// Whether it holds for every later lease too.
    pub is_standing: bool,
}

/// A stretch of holding nodes.
#[derive(Clone, Copy)]
pub(super) struct Lease {
    /// An index into the run's sizes.
    pub size: usize,
    /// The job waits, holding nothing, if this is still to come.
    pub from: Time,
    pub until: Time,
    /// Whether the provider ends it. Otherwise the job saves and leaves.
    pub preempted: bool,
}

/// The zone has too few nodes, and keeps these until then.
pub(super) struct Shortage {
    pub nodes: u32,
    pub until: Time,
}

impl Lease {
    pub const FIRM: Self = Self { size: 0, from: Time::ZERO, until: Time::NEVER, preempted: false };
}

impl Order {
    /// The next lease, at the largest size that the zone has.
    #[inline(always)]
    pub fn lease(&self, job: &Job, course: &mut Course) -> Result<Lease, Shortage> {
        let (from, spell) = course.first_with(job.least, job.now, self.patience);
        let (mut size, mut nodes, mut growth) = (0, job.most, None);
        if spell.nodes < nodes {
            std::hint::cold_path();
            let sizes = &job.run.sizes;
            let shortage = Shortage { nodes: spell.nodes, until: spell.until.min(self.give_up) };
            size = sizes.iter().position(|size| size.nodes <= spell.nodes).ok_or(shortage)?;
            let not_before = from + job.settling_time() * RESTARTS_BEFORE_GROWING;
            nodes = sizes[size].nodes;
            growth = Some(Growth { nodes: sizes[size - 1].nodes, not_before });
        }
        let (until, preempted) = course.hold(spell, nodes, self.leave, growth);
        Ok(Lease { size, from, until, preempted })
    }
}

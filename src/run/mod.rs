//! The run simulation: one trial of a whole run, jumping from one interruption to the next.

mod ledger;
mod progress;
mod trial;

pub use ledger::{Bucket, Trial};

use crate::luck::Cause;
use crate::market::Capacity;
use crate::units::Time;

/// Everything that a trial needs, apart from its luck and its step time.
#[derive(Debug, Clone, PartialEq)]
pub struct Run {
    pub steps: u64,
    pub nodes: u32,
    pub usd_per_node_hour: f64,
    pub capacity: Capacity,
    /// The pool of nodes. Runs in one pool meet the same capacity.
    pub pool: Cause,
    /// The warning before a preemption, if the job saves on it.
    pub notice: Option<Time>,
    pub node_mtbf: Time,
    /// The machines. Runs on the same machines meet the same failures.
    pub machines: Cause,
    pub repair: Time,
    pub interval: Time,
    pub save: Time,
    /// The training between evaluations, and the time that each takes.
    pub evaluation: Option<(Time, Time)>,
    pub startup: Time,
    pub restart: Time,
    pub horizon: Time,
}

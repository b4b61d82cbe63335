//! The ledger: every interval of a trial, booked to one bucket of time and money.

use enum_map::{Enum, EnumMap};

use crate::units::Time;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Enum, serde::Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Bucket {
    Waiting,
    Starting,
    Training,
    Evaluating,
    /// Work and saves that an interruption undid.
    Lost,
    Checkpoint,
    Repair,
    Idle,
}

impl Bucket {
    pub fn name(self) -> &'static str {
        ["waiting", "starting", "training", "evaluating", "lost", "checkpoint", "repair", "idle"]
            [self.into_usize()]
    }
}

/// The outcome of one trial.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Trial {
    pub finished: bool,
    pub time: EnumMap<Bucket, Time>,
    pub usd: EnumMap<Bucket, f64>,
    pub preemptions: u32,
    pub failures: u32,
}

impl Trial {
    pub fn wall_clock(&self) -> Time {
        self.time.values().copied().sum()
    }

    pub fn cost_usd(&self) -> f64 {
        self.usd.values().sum()
    }

    pub fn interruptions(&self) -> u64 {
        u64::from(self.preemptions) + u64::from(self.failures)
    }
}

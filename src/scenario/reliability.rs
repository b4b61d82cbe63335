//! The sections on failures, checkpoints, evaluation, recovery and the goal.

use serde::{Deserialize, Serialize};

use super::{Assumptions, Rental, Scenario};
use crate::error::{Error, Result, within};
use crate::hardware::Cluster;
use crate::market::Capacity;
use crate::names::named_enum;
use crate::run::Run;
use crate::units::{Time, TimeOrAuto};
use crate::workload::Workload;

named_enum! {
    /// What a job does when it loses its nodes.
    pub enum Policy as "policy" {
        /// It waits for them to come back.
        Wait = "wait",
    }
}

/// How nodes fail.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct FailuresSpec {
    /// One node's mean time between failures, or "never".
    pub node_mtbf: Option<Time>,
    /// The time until the job has a working node again, detection included.
    pub repair: Option<Time>,
}

/// How work is saved.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct CheckpointSpec {
    /// The training between checkpoints, or "auto".
    pub interval: Option<TimeOrAuto>,
    /// The time of one blocking save.
    pub save: Option<Time>,
    /// Whether the job saves when it gets a preemption notice.
    pub on_notice: Option<bool>,
}

/// Pauses to evaluate the model.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct EvaluationSpec {
    /// The training between evaluations.
    pub every: Option<Time>,
    /// The time that each takes.
    pub time: Option<Time>,
}

/// How the job starts, and starts again.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct RecoverySpec {
    /// What it does when it loses its nodes.
    pub policy: Option<Policy>,
    /// The first start.
    pub startup: Option<Time>,
    /// Every later start.
    pub restart: Option<Time>,
}

/// What the run should meet.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct GoalSpec {
    /// The time from submission by which it should be done.
    pub deadline: Option<Time>,
    /// The most that it should cost, in dollars.
    pub budget: Option<f64>,
    /// A trial that passes this is unfinished.
    pub horizon: Option<Time>,
}

impl Scenario {
    /// The run that trials simulate, with its defaults filled in.
    pub fn resolve_run(
        &mut self,
        workload: &Workload,
        cluster: &Cluster,
        rental: Rental,
        step: Time,
        assumptions: &mut Assumptions,
    ) -> Result<Run> {
        let (nodes, second) = (cluster.nodes(), Time::from_secs(1.0));
        let minutes = |count: f64| Time::from_secs(60.0 * count);
        let finite = |key, time: &mut Option<Time>, usual| {
            within(key, *time.get_or_insert(usual), Time::ZERO..=Time::LONGEST)
        };
        if self.checkpoint.save.is_none() {
            assumptions.note("Assumed storage that takes 1 GB/s from each node, 10 min to start and 15 min to repair.");
        }
        let usual_save =
            Time::from_secs((workload.checkpoint_bytes() / 1e9 / f64::from(nodes)).ceil());
        let save = finite("checkpoint.save", &mut self.checkpoint.save, usual_save)?;
        let node_mtbf = within(
            "failures.node_mtbf",
            *self.failures.node_mtbf.get_or_insert(Time::from_hours(6300.0)),
            second..=Time::NEVER,
        )?;
        let mut rate = f64::from(nodes) / node_mtbf.secs();
        if let Capacity::Poisson { mean_up, .. } = rental.capacity {
            rate += 1.0 / mean_up.secs();
        }
        let interval = self
            .checkpoint
            .interval
            .get_or_insert(TimeOrAuto(None))
            .0
            .unwrap_or(Time::from_secs((2.0 * save.secs() / rate).sqrt()));
        self.recovery.policy.get_or_insert(Policy::Wait);
        self.goal.budget.map(|budget| within("goal.budget", budget, 0.01..=1e12)).transpose()?;
        let mut run = Run {
            steps: self.workload.steps(workload)?,
            nodes,
            usd_per_node_hour: rental.usd_per_node_hour,
            capacity: rental.capacity,
            pool: rental.pool,
            notice: self.checkpoint.on_notice.get_or_insert(false).then_some(rental.notice),
            node_mtbf,
            machines: rental.pool.numbered(1),
            repair: finite("failures.repair", &mut self.failures.repair, minutes(15.0))?,
            interval,
            save,
            evaluation: match (self.evaluation.every, self.evaluation.time) {
                (None, None) => None,
                (Some(every), Some(time)) => Some((every, time)),
                _ => {
                    return Err(Error::new("needs both `every` and `time`")
                        .remedy("add the other")
                        .for_key("evaluation"));
                }
            },
            startup: finite("recovery.startup", &mut self.recovery.startup, minutes(10.0))?,
            restart: finite("recovery.restart", &mut self.recovery.restart, minutes(10.0))?,
            horizon: Time::NEVER,
        };
        let usual_horizon =
            (run.uninterrupted(step) * 100).clamp(Time::from_hours(720.0), Time::LONGEST);
        run.horizon = finite("goal.horizon", &mut self.goal.horizon, usual_horizon)?;
        Ok(run)
    }
}

//! The `[recovery]` and `[goal]` sections.

use serde::{Deserialize, Serialize};

use super::{Assumptions, Setup, finite};
use crate::error::{Error, Result, within};
use crate::names::named_enum;
use crate::run::{self, Size};
use crate::units::Time;

named_enum! {
    /// What a job does when it loses its nodes.
    pub enum Policy as "policy" {
        /// It waits for them to come back.
        Wait = "wait",
        /// It moves to another zone that has capacity.
        Failover = "failover",
        /// It moves to on-demand after some preemptions, or after a long wait.
        Fallback = "fallback",
        /// It uses spot while the deadline allows, and on-demand when it must.
        Deadline = "deadline",
        /// It goes on with fewer nodes.
        Elastic = "elastic",
    }
}

/// How the job starts, and starts again.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct RecoverySpec {
    /// What it does when it loses its nodes.
    pub policy: Option<Policy>,
    /// The first start.
    pub startup: Option<Time>,
    /// Paid time before that, to check a rented cluster. None by default where `startup` is given.
    pub bring_up: Option<Time>,
    /// Every later start, with the time to load the checkpoint.
    pub restart: Option<Time>,
    /// The fallback policy moves to on-demand after this many preemptions.
    pub after_preemptions: Option<u32>,
    /// The fallback policy moves to on-demand after a wait this long.
    pub max_wait: Option<Time>,
    /// The fewest nodes that the elastic policy runs on; half of them by default.
    pub min_nodes: Option<u32>,
    /// How often the job is done, one time after the other. Results are for all of them together.
    pub repeats: Option<u32>,
}

impl RecoverySpec {
    pub(super) fn policy(
        &mut self,
        goal: &GoalSpec,
        on_spot: bool,
        notes: &mut Assumptions,
    ) -> Result<run::Policy> {
        let limits = self.after_preemptions.is_some() || self.max_wait.is_some();
        let policy = *self.policy.get_or_insert(match self.min_nodes {
            _ if limits => Policy::Fallback,
            Some(_) => Policy::Elastic,
            None => Policy::Wait,
        });
        notes.unused(
            &format!("with the {policy} policy"),
            &[
                ("recovery.after_preemptions or max_wait", limits && policy != Policy::Fallback),
                ("recovery.min_nodes", self.min_nodes.is_some() && policy != Policy::Elastic),
            ],
        );
        Ok(match policy {
            Policy::Wait | Policy::Elastic => run::Policy::Wait,
            _ if !on_spot => {
                notes.unused("off spot", &[(&format!("the {policy} policy"), true)]);
                run::Policy::Wait
            }
            Policy::Failover => run::Policy::Failover,
            Policy::Fallback => {
                if !limits {
                    notes
                        .note("Assumed a move to on-demand after 3 preemptions, or a wait of 2 h.");
                    (self.after_preemptions, self.max_wait) =
                        (Some(3), Some(Time::from_hours(2.0)));
                }
                let count = self.after_preemptions.unwrap_or(u32::MAX);
                run::Policy::Fallback {
                    after_preemptions: within("recovery.after_preemptions", count, 1..=u32::MAX)?,
                    max_wait: self.max_wait.unwrap_or(Time::NEVER),
                }
            }
            Policy::Deadline => run::Policy::Deadline(goal.time_left().ok_or_else(|| {
                Error::new("the deadline policy needs a deadline")
                    .remedy("add one, as in --deadline 10d")
                    .for_key("recovery.policy")
            })?),
        })
    }

    /// The whole cluster, and for an elastic job also that less 1, 2, 4 or more copies of the model.
    pub(super) fn sizes(&mut self, setup: &Setup, notes: &mut Assumptions) -> Result<Vec<Size>> {
        let (all, each) = (setup.cluster.nodes(), setup.cluster.topology().gpus_per_node);
        let mut sizes = vec![Size { nodes: all, slowdown: 1.0 }];
        if self.policy != Some(Policy::Elastic) {
            return Ok(sizes);
        }
        let least =
            within("recovery.min_nodes", self.min_nodes.unwrap_or(all.div_ceil(2)), 1..=all)?;
        let copy =
            setup.layout.map_or(1, |layout| (layout.tp * layout.pp * layout.cp).div_ceil(each));
        let most_lost = (all - least) / copy * copy;
        let doubling = (0..).map(|power| copy << power).take_while(|&lost| lost < most_lost);
        for nodes in doubling.chain([most_lost]).filter(|&lost| lost > 0).map(|lost| all - lost) {
            sizes.extend((setup.slowdown)(nodes).map(|by| Size { nodes, slowdown: by.max(1.0) }));
        }
        let listed: Vec<_> = sizes[1..]
            .iter()
            .map(|size| format!("{} ({:.2}x the step)", size.nodes, size.slowdown))
            .collect();
        notes.note(match (&listed[..], setup.layout) {
            ([], _) => "Elastic: the job runs on no fewer nodes, so it waits.".into(),
            (_, Some(_)) => format!("Elastic: it can go on with {} nodes.", listed.join(", ")),
            (_, None) => format!(
                "Elastic: it is assumed to fit, and to go on with {} nodes.",
                listed.join(", ")
            ),
        });
        Ok(sizes)
    }
}

/// What the run should meet.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct GoalSpec {
    /// The time from submission by which it should be done.
    pub deadline: Option<Time>,
    /// The most that it should cost, in dollars.
    #[serde(deserialize_with = "crate::units::dollars")]
    #[schemars(with = "Option<crate::units::NumberOrText>")]
    pub budget: Option<f64>,
    /// A trial that passes this is unfinished.
    pub horizon: Option<Time>,
    /// The day of submission, such as "2027-02-01", for finish dates and monthly spend.
    pub start: Option<String>,
    /// For a run in progress, the time since submission. Results are for the rest of the run.
    pub elapsed: Option<Time>,
    /// For a run in progress, the dollars spent so far.
    #[serde(deserialize_with = "crate::units::dollars")]
    #[schemars(with = "Option<crate::units::NumberOrText>")]
    pub spent_usd: Option<f64>,
}

impl GoalSpec {
    /// The time that the rest of the run may take.
    pub fn time_left(&self) -> Option<Time> {
        self.deadline.map(|deadline| deadline - self.elapsed.unwrap_or_default())
    }

    /// What the rest of the run may cost.
    pub fn money_left(&self) -> Option<f64> {
        self.budget.map(|budget| budget - self.spent_usd.unwrap_or(0.0))
    }

    /// The day of submission.
    pub fn start_date(&self) -> Result<Option<jiff::civil::Date>> {
        let parse = |text: &String| {
            let date = text.trim().parse::<jiff::civil::Date>().ok();
            date.filter(|date| (1970..=3000).contains(&date.year())).ok_or_else(|| {
                Error::new(format!("`{text}` is not a date"))
                    .remedy("write it like 2027-02-01")
                    .for_key("goal.start")
            })
        };
        self.start.as_ref().map(parse).transpose()
    }

    pub(super) fn validate(&self) -> Result<()> {
        within(
            "goal.deadline",
            self.deadline.unwrap_or(Time::NEVER),
            Time::from_nanos(1)..=Time::NEVER,
        )?;
        within("goal.budget", self.budget.unwrap_or(1.0), 0.01..=1e12)?;
        within("goal.spent_usd", self.spent_usd.unwrap_or(0.0), 0.0..=1e12)?;
        finite("goal.elapsed", self.elapsed.unwrap_or_default())?;
        self.start_date().map(drop)
    }
}

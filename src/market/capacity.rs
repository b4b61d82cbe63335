//! When a job can have all of its nodes.

use std::sync::Arc;

use rand::RngExt;
use rand_distr::Exp1;

use crate::luck::Stream;
use crate::names::named_enum;
use crate::units::Time;

named_enum! {
    /// What one preemption takes.
    pub enum Scope as "scope" {
        /// All nodes at once.
        Cluster = "cluster",
        /// One node.
        Node = "node",
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Capacity {
    Always,
    /// Exponential spells, of the whole cluster or of each node.
    Poisson {
        mean_up: Time,
        mean_down: Time,
        scope: Scope,
    },
    /// Recorded spells that repeat every `period`, entered at `start` or at random.
    Replay {
        spells: Arc<[(Time, Time)]>,
        period: Time,
        start: Option<Time>,
    },
}

/// A stretch with all nodes.
#[derive(Debug, Clone, Copy)]
pub struct Spell {
    pub from: Time,
    pub until: Time,
    /// Node-hours held during the wait before it.
    pub idle_node_hours: f64,
}

/// One trial's course of a capacity process.
pub struct Supply<'a> {
    capacity: &'a Capacity,
    nodes: u32,
    stream: Stream,
    /// Units that are down at the last event, or the index of the next recorded spell.
    cursor: usize,
    /// The trial's time at which the current pass through a recording began.
    origin: Time,
}

impl<'a> Supply<'a> {
    /// Enters the process at a random moment.
    pub fn new(capacity: &'a Capacity, nodes: u32, mut stream: Stream) -> Self {
        let (cursor, origin) = match capacity {
            Capacity::Always => (0, Time::ZERO),
            Capacity::Poisson { mean_up, mean_down, scope } => {
                let down = mean_down.secs() / (mean_up.secs() + mean_down.secs());
                let units = if *scope == Scope::Node { nodes } else { 1 };
                ((0..units).filter(|_| stream.random_bool(down)).count(), Time::ZERO)
            }
            Capacity::Replay { period, start, .. } => {
                let start =
                    start.map_or_else(|| stream.random_range(0..period.nanos()), Time::nanos);
                // One pass early, as a spell may run on from the pass before.
                (0, Time::ZERO - Time::from_nanos(start % period.nanos()) - *period)
            }
        };
        Self { capacity, nodes, stream, cursor, origin }
    }

    /// The next spell, where `now` is the start or the end of the last one.
    pub fn next(&mut self, now: Time, horizon: Time) -> Spell {
        let spell = |from, until| Spell { from, until, idle_node_hours: 0.0 };
        match self.capacity {
            Capacity::Always => spell(now, Time::NEVER),
            Capacity::Poisson { mean_up, mean_down, scope: Scope::Cluster } => {
                let wait = if self.cursor > 0 {
                    mean_down.scaled(self.stream.sample(Exp1))
                } else {
                    Time::ZERO
                };
                self.cursor = 1;
                spell(now + wait, now + wait + mean_up.scaled(self.stream.sample(Exp1)))
            }
            Capacity::Poisson { mean_up, mean_down, scope: Scope::Node } => {
                let (mut from, mut idle_node_hours) = (now, 0.0);
                while self.cursor > 0 && from < horizon {
                    let held = f64::from(self.nodes) - self.cursor as f64;
                    let (loss, gain) =
                        (held / mean_up.secs(), self.cursor as f64 / mean_down.secs());
                    let wait = Time::from_secs(self.stream.sample::<f64, _>(Exp1) / (loss + gain));
                    idle_node_hours += held * wait.min(horizon - from).hours();
                    from += wait;
                    let lost = self.stream.random::<f64>() * (loss + gain) < loss;
                    self.cursor = if lost { self.cursor + 1 } else { self.cursor - 1 };
                }
                self.cursor = 1;
                let up = mean_up.scaled(self.stream.sample::<f64, _>(Exp1) / f64::from(self.nodes));
                Spell { from, until: from + up, idle_node_hours }
            }
            Capacity::Replay { spells, period, .. } => loop {
                let Some(&(from, until)) = spells.get(self.cursor) else {
                    return spell(Time::NEVER, Time::NEVER);
                };
                let found = spell(
                    (self.origin + from).max(now),
                    if until == Time::NEVER { until } else { self.origin + until },
                );
                self.cursor = (self.cursor + 1) % spells.len();
                self.origin += if self.cursor == 0 { *period } else { Time::ZERO };
                if found.until > now {
                    return found;
                }
            },
        }
    }
}

//! How many spot nodes a zone has for a job, as time goes by.

use std::sync::Arc;

use rand::RngExt;
use rand_distr::Exp1;

use super::fitted::{Fitted, FittedCourse};
use crate::luck::{Cause, Luck, Stream};
use crate::names::named_enum;
use crate::units::Time;

named_enum! {
    /// What one preemption takes.
    pub enum Scope as "scope" {
        /// All nodes at once.
        Cluster = "cluster",
        /// Single nodes; the job goes on holding the rest.
        Node = "node",
    }
}

/// The zones in which a job of `nodes` can run.
#[derive(Debug, Clone, PartialEq)]
pub struct Capacity {
    pub nodes: u32,
    pub zones: Vec<Zone>,
    /// Where the zones are copies of the first: the share of trials in which each moves with it.
    pub correlation: Option<f64>,
    /// Whether a job that lacks some nodes goes on paying for the others.
    pub holds_rest: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Zone {
    pub name: String,
    /// Zones of one region have the same number.
    pub region: usize,
    pub process: Process,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Process {
    /// Exponential spells, of the whole cluster or of each node.
    Poisson {
        mean_up: Time,
        mean_down: Time,
        scope: Scope,
    },
    /// Recorded counts of nodes, each with its end. They repeat, entered at `start` or at random.
    Replay {
        levels: Arc<[(u32, Time)]>,
        start: Option<Time>,
    },
    Fitted(Arc<Fitted>),
}

impl Capacity {
    /// Preemptions for each second that the job runs, over all zones.
    pub fn preemption_rate(&self) -> f64 {
        let rates = self.zones.iter().map(|zone| zone.process.rates(self.nodes));
        let (losses, up) = rates.fold((0.0, 0.0), |sum, rate| (sum.0 + rate.0, sum.1 + rate.1));
        if up > 0.0 { losses / up } else { 0.0 }
    }

    /// The same for a job of this `length` that changes zone at each loss. It stays longest where
    /// spells are longest, so its mean spell is the mean of the zones' own.
    pub fn roaming_preemption_rate(&self, length: Time) -> f64 {
        let rates = self.zones.iter().map(|zone| zone.process.rates(self.nodes));
        let (up, spells) = rates.fold((0.0, 0.0), |sum, (losses, up)| {
            (sum.0 + up, sum.1 + up * (up / losses).min(length.secs()))
        });
        (up / spells).min(self.preemption_rate())
    }
}

impl Process {
    /// Preemptions a second, and the share of time with all nodes, up to a common factor.
    fn rates(&self, nodes: u32) -> (f64, f64) {
        match self {
            Self::Poisson { mean_up, scope, .. } => {
                (f64::from(if *scope == Scope::Node { nodes } else { 1 }) / mean_up.secs(), 1.0)
            }
            Self::Replay { levels, .. } => {
                let (mut from, mut losses, mut up) = (Time::ZERO, 0.0, 0.0);
                for (index, &(level, until)) in levels.iter().enumerate() {
                    if level >= nodes {
                        up += (until - from).secs();
                        losses += f64::from(u8::from(levels[(index + 1) % levels.len()].0 < nodes));
                    }
                    from = until;
                }
                (losses / from.secs(), up / from.secs())
            }
            Self::Fitted(fitted) => fitted.rates(),
        }
    }
}

/// One trial's course of one zone: it has `nodes` until `until`, and may have as many after that.
pub(super) struct Course<'a> {
    pub nodes: u32,
    pub until: Time,
    all: u32,
    stream: Stream,
    state: State<'a>,
}

/// A tag of its own is quicker to read than one packed into a field.
#[repr(u8)]
enum State<'a> {
    Whole {
        mean_up: Time,
        mean_down: Time,
    },
    Single {
        loss_rate: f64,
        return_rate: f64,
    },
    /// The next level, and the trial's time at which this pass through the recording began.
    Replay {
        levels: &'a [(u32, Time)],
        next: usize,
        origin: Time,
    },
    Fitted(FittedCourse<'a>),
}

impl<'a> Course<'a> {
    /// Stands just before a random moment of the process. Zones with one `clock` cause enter their
    /// recordings at the same point.
    pub fn new(process: &'a Process, all: u32, luck: Luck, clock: Cause, own: Cause) -> Self {
        let mut stream = luck.stream(own);
        let (nodes, state) = match *process {
            Process::Poisson { mean_up, mean_down, scope } => {
                let up = mean_up.secs() / (mean_up.secs() + mean_down.secs());
                match scope {
                    // The first advance flips this.
                    Scope::Cluster => {
                        let nodes = if stream.random_bool(up) { 0 } else { all };
                        (nodes, State::Whole { mean_up, mean_down })
                    }
                    Scope::Node => {
                        let [loss_rate, return_rate] = [mean_up, mean_down].map(|t| 1.0 / t.secs());
                        let nodes = (0..all).filter(|_| stream.random_bool(up)).count();
                        (nodes as u32, State::Single { loss_rate, return_rate })
                    }
                }
            }
            Process::Replay { ref levels, start } => {
                let entry =
                    super::entry(start, levels[levels.len() - 1].1, &mut luck.stream(clock));
                let next = levels.partition_point(|level| level.1 <= entry);
                (0, State::Replay { levels, next, origin: Time::ZERO - entry })
            }
            Process::Fitted(ref fitted) => {
                let streams = (luck.stream(clock), luck.stream(own.numbered(1)));
                (0, State::Fitted(FittedCourse::new(fitted, streams.0, streams.1)))
            }
        };
        Self { nodes, until: Time::ZERO, all, stream, state }
    }

    /// Moves on to what begins at `until`.
    #[inline(always)]
    pub fn advance(&mut self) {
        let (now, stream) = (self.until, &mut self.stream);
        (self.nodes, self.until) = match &mut self.state {
            State::Whole { mean_up, mean_down } => {
                let (nodes, mean) =
                    if self.nodes == 0 { (self.all, mean_up) } else { (0, mean_down) };
                (nodes, now + mean.scaled(stream.sample(Exp1)))
            }
            State::Single { loss_rate, return_rate } => {
                let rates = |nodes: u32| {
                    let loss = f64::from(nodes) * *loss_rate;
                    (loss, loss + f64::from(self.all - nodes) * *return_rate)
                };
                let (loss, any) = rates(self.nodes);
                let nodes = match now {
                    Time::ZERO => self.nodes,
                    _ if stream.random::<f64>() * any < loss || self.nodes == self.all => {
                        self.nodes - 1
                    }
                    _ => self.nodes + 1,
                };
                (nodes, now + Time::from_secs(stream.sample::<f64, _>(Exp1) / rates(nodes).1))
            }
            State::Replay { levels: [(nodes, _)], .. } => (*nodes, Time::NEVER),
            State::Replay { levels, next, origin } => {
                let (nodes, until) = (levels[*next].0, *origin + levels[*next].1);
                *next += 1;
                if *next == levels.len() {
                    (*next, *origin) = (0, until);
                }
                (nodes, until)
            }
            State::Fitted(course) => course.advance(now, self.all, stream),
        };
    }
}

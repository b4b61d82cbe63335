//! What stops a job that has its nodes: failures of nodes and racks, hangs, spikes and setbacks.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use enum_map::{Enum, EnumMap};
use rand::RngExt;
use rand_distr::{Exp1, StandardNormal};

use crate::luck::{Cause, Luck, Stream};
use crate::units::Time;

/// No run is more troubled than this many standard deviations, or some would never end.
const WORST_TROUBLE: f64 = 2.5;

#[derive(Debug, Clone, PartialEq)]
pub struct Failures {
    /// Runs on the same machines meet the same faults. The others are the job's, anywhere.
    pub machines: Cause,
    pub node_mtbf: Time,
    /// Of the Weibull distribution of a node's life; 1 is exponential.
    pub shape: f64,
    /// From a failure until the node is back, and until the job knows of it.
    pub repair: Time,
    pub detection: Time,
    pub spares: u32,
    pub rack_mtbf: Time,
    pub rack_nodes: u32,
    pub rack_repair: Time,
    /// The median time between hangs, and between loss spikes.
    pub hang_every: Time,
    pub spike_every: Time,
    /// The standard deviation of the logarithm of those rates, from run to run.
    pub incident_spread: f64,
    /// The training that a loss spike undoes.
    pub rollback: Time,
    /// The mean time between flaws that are found late, and the most training that one undoes.
    pub setback_every: Time,
    pub setback_depth: Time,
    /// The mean time that people take. The job's own troubles need them, and some share of the rest.
    pub response: Time,
    pub manual_share: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, Enum)]
enum Kind {
    Node,
    Rack,
    Hang,
    Spike,
    Setback,
}

/// One failure.
pub(super) struct Fault {
    pub name: &'static str,
    /// The time before anything is done about it.
    pub delay: Time,
    /// The nodes that it takes, and for how long from the failure.
    pub nodes: u32,
    pub outage: Time,
    pub rollback: Time,
}

impl Failures {
    /// Failures a second of each kind, where incidents come at `factor` times their median rate.
    fn rates(&self, nodes: u32, factor: f64) -> EnumMap<Kind, f64> {
        let rate =
            |count: f64, mean: Time| if mean == Time::NEVER { 0.0 } else { count / mean.secs() };
        EnumMap::from_fn(|kind| match kind {
            Kind::Node => rate(nodes.into(), self.node_mtbf),
            Kind::Rack => rate(nodes.div_ceil(self.rack_nodes).into(), self.rack_mtbf),
            Kind::Hang => rate(factor, self.hang_every),
            Kind::Spike => rate(factor, self.spike_every),
            Kind::Setback => rate(1.0, self.setback_every),
        })
    }

    fn mean_rates(&self, nodes: u32) -> EnumMap<Kind, f64> {
        self.rates(nodes, libm::exp(self.incident_spread * self.incident_spread / 2.0))
    }

    /// Failures of any kind a second.
    pub fn rate(&self, nodes: u32) -> f64 {
        self.mean_rates(nodes).values().sum()
    }

    /// For each second of running, the mean and the variance of the seconds that failures cost.
    /// Setbacks are too rare and too large to keep time in hand for.
    pub(super) fn losses(&self, nodes: u32, restart: Time, interval: Time) -> (f64, f64) {
        let rates = self.mean_rates(nodes);
        let undone = (interval.secs() / 2.0).min(1.0 / rates.values().sum::<f64>());
        rates.iter().fold((0.0, 0.0), |(mean, variance), (kind, rate)| {
            let (outage, manual) = match kind {
                Kind::Node => (self.repair, self.manual_share),
                Kind::Rack => (self.rack_repair, self.manual_share),
                Kind::Hang => (self.detection, 1.0),
                Kind::Spike => (self.rollback, 1.0),
                Kind::Setback => return (mean, variance),
            };
            let (fixed, people) = ((outage + restart).secs() + undone, self.response.secs());
            let square = fixed * fixed + undone * undone + 2.0 * manual * people * (fixed + people);
            (mean + rate * (fixed + manual * people), variance + rate * square)
        })
    }
}

/// One trial's failures, on a clock that runs only while the job does.
pub(super) struct Hazards<'a> {
    failures: &'a Failures,
    nodes: u32,
    streams: EnumMap<Kind, Stream>,
    rates: EnumMap<Kind, f64>,
    due: EnumMap<Kind, Time>,
    soonest: Time,
    clock: Time,
    lives: Option<Lives>,
}

impl<'a> Hazards<'a> {
    pub fn new(failures: &'a Failures, nodes: u32, luck: Luck) -> Self {
        let mut streams = EnumMap::from_fn(|kind| {
            let of_the_job = matches!(kind, Kind::Hang | Kind::Spike | Kind::Setback);
            luck.stream(
                if of_the_job { Cause::named("job") } else { failures.machines }
                    .numbered(kind as u64),
            )
        });
        let trouble = streams[Kind::Hang].sample::<f64, _>(StandardNormal).min(WORST_TROUBLE);
        let ages = failures.shape != 1.0 && failures.node_mtbf != Time::NEVER;
        let mut hazards = Self {
            lives: ages.then(|| Lives::new(failures, nodes, &mut streams[Kind::Node])),
            failures,
            nodes,
            streams,
            rates: failures.rates(nodes, libm::exp(failures.incident_spread * trouble)),
            due: EnumMap::default(),
            soonest: Time::ZERO,
            clock: Time::ZERO,
        };
        hazards.rates.into_iter().for_each(|(kind, _)| hazards.schedule(kind));
        hazards
    }

    fn schedule(&mut self, kind: Kind) {
        self.due[kind] = match &mut self.lives {
            Some(lives) if kind == Kind::Node => lives.next_failure(&mut self.streams[kind]),
            _ if self.rates[kind] == 0.0 => Time::NEVER,
            _ => {
                self.clock
                    + Time::from_secs(self.streams[kind].sample::<f64, _>(Exp1) / self.rates[kind])
            }
        };
        self.soonest =
            self.due.as_array().iter().fold(Time::NEVER, |soonest, &due| soonest.min(due));
    }

    /// How much longer the job can run.
    #[inline]
    pub fn healthy_for(&self) -> Time {
        self.soonest - self.clock
    }

    #[inline]
    pub fn ran(&mut self, time: Time) {
        self.clock += time;
    }

    /// The failure that is due.
    pub fn strike(&mut self) -> Fault {
        let kind = self
            .due
            .iter()
            .find(|(_, due)| **due == self.soonest)
            .map_or(Kind::Node, |(kind, _)| kind);
        self.schedule(kind);
        let (given, none) = (self.failures, Time::ZERO);
        let (name, nodes, outage, rollback) = match kind {
            Kind::Node => ("node failure", 1, given.repair, none),
            Kind::Rack => ("rack fault", given.rack_nodes.min(self.nodes), given.rack_repair, none),
            Kind::Hang => ("hang", 0, given.detection, none),
            Kind::Spike => ("loss spike", 0, none, given.rollback),
            Kind::Setback => {
                ("setback", 0, none, given.setback_depth.scaled(self.streams[kind].random()))
            }
        };
        let manual = nodes == 0 || self.streams[kind].random::<f64>() < given.manual_share;
        let people =
            if manual { given.response.scaled(self.streams[kind].sample(Exp1)) } else { none };
        let delay = given.detection.min(outage) + people;
        Fault { name, delay, nodes, outage: outage + people, rollback }
    }
}

/// Weibull lives of nodes that are new at the start and after each repair. Those that have not
/// failed yet are drawn in order, so the cost follows the failures and not the nodes.
struct Lives {
    scale: Time,
    shape: f64,
    /// Nodes on their first life, and the cumulative hazard at which the next of them fails.
    untouched: u32,
    hazard: f64,
    renewed: BinaryHeap<Reverse<Time>>,
}

impl Lives {
    fn new(failures: &Failures, nodes: u32, stream: &mut Stream) -> Self {
        Self {
            scale: failures.node_mtbf.scaled(1.0 / libm::tgamma(1.0 + 1.0 / failures.shape)),
            shape: failures.shape,
            untouched: nodes,
            hazard: stream.sample::<f64, _>(Exp1) / f64::from(nodes),
            renewed: BinaryHeap::new(),
        }
    }

    fn life(&self, hazard: f64) -> Time {
        self.scale.scaled(libm::pow(hazard, 1.0 / self.shape))
    }

    fn next_failure(&mut self, stream: &mut Stream) -> Time {
        let first = if self.untouched > 0 { self.life(self.hazard) } else { Time::NEVER };
        let due = match self.renewed.peek() {
            Some(&Reverse(due)) if due <= first => self.renewed.pop().map_or(due, |due| due.0),
            _ => {
                self.untouched -= 1;
                self.hazard += stream.sample::<f64, _>(Exp1) / f64::from(self.untouched.max(1));
                first
            }
        };
        self.renewed.push(Reverse(due + self.life(stream.sample(Exp1))));
        due
    }
}

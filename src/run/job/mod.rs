//! One job from submission to its last checkpoint, by the rules of a run.

mod attempt;
mod leeway;
mod rent;

use std::cell::OnceCell;

use attempt::End;
use leeway::OnFirm;

use super::failures::Hazards;
use super::lease::{Lease, Order, Shortage};
use super::ledger::{Bucket, Ledger, Meter};
use super::policy::{Move, Policy};
use super::rhythm::Rhythm;
use super::{Fortune, Run};
use crate::luck::Luck;
use crate::market::{Billing, MAX_EVENTS, Supply};
use crate::units::Time;

/// It owns what it reads in each attempt, so that all of that lies in one stack frame.
pub(super) struct Job<'a> {
    pub run: &'a Run,
    pub now: Time,
    /// The spot zone that it last ran in.
    pub zone: Option<usize>,
    pub waiting_since: Time,
    pub preemptions: u32,
    /// The fewest nodes that it runs on, and the most.
    pub least: u32,
    pub most: u32,
    step: Time,
    horizon: Time,
    /// How long the next start takes.
    start: Time,
    /// Steps that survive a failure, and steps that survive the loss of the nodes.
    done: i64,
    safe: i64,
    /// The rhythm, with the size and the kind of nodes that it is for.
    rhythm: Rhythm,
    rhythm_for: (usize, bool),
    /// The size of its lease, and what that costs unless the price moves.
    leased: usize,
    meter: Meter,
    price_moves: bool,
    hazards: Hazards<'a>,
    has_billing_rules: bool,
    /// When each failed node is back, in order.
    returns: Vec<Time>,
    on_firm: OnceCell<Box<OnFirm>>,
    ledger: Ledger,
}

/// Does the job once, and says in the ledger whether it finished.
#[inline(never)]
pub(super) fn simulate(
    run: &Run,
    step: Time,
    policy: Policy,
    fortune: Fortune,
    horizon: Time,
    ledger: Ledger,
) -> Ledger {
    let mut job = Job::new(run, step, fortune.failures, horizon, ledger);
    let finished = match &run.spot {
        Some(spot) => job
            .run_on_spot(policy, &mut Supply::new(spot, fortune.capacity, fortune.price, horizon)),
        None => job.run_on_firm(),
    };
    job.ledger.flush();
    job.ledger.trial.preemptions += job.preemptions;
    job.ledger.trial.finished = finished;
    job.ledger
}

impl<'a> Job<'a> {
    #[inline(always)]
    fn new(run: &'a Run, step: Time, luck: Luck, horizon: Time, ledger: Ledger) -> Self {
        let rhythm_for = (0, run.spot.is_some());
        Self {
            run,
            now: Time::ZERO,
            zone: None,
            waiting_since: Time::ZERO,
            preemptions: 0,
            least: run.sizes[run.sizes.len() - 1].nodes,
            most: run.nodes(),
            step,
            horizon,
            start: run.startup,
            done: 0,
            safe: 0,
            rhythm: rhythm(run, step, rhythm_for),
            rhythm_for,
            leased: 0,
            meter: Meter::new(0, 0.0),
            price_moves: false,
            hazards: Hazards::new(&run.failures, run.nodes(), luck),
            has_billing_rules: run.tariff.billing != Billing::default(),
            returns: Vec::new(),
            on_firm: OnceCell::new(),
            ledger,
        }
    }

    /// Whether the job finishes.
    #[inline(always)]
    fn run_on_spot(&mut self, policy: Policy, supply: &mut Supply) -> bool {
        let mut finished = false;
        while !finished && self.goes_on() && supply.events() < MAX_EVENTS {
            match policy.decide(self, supply) {
                Move::Spot(order) => finished = self.follow(order, supply),
                Move::Wait(until) => self.wait(until, 0, supply),
                Move::Firm => {
                    let left = self.now;
                    finished = self.run_on_firm();
                    self.ledger.trial.off_spot += self.now - left;
                }
            }
        }
        self.ledger.trial.events += supply.events();
        finished && supply.events() < MAX_EVENTS
    }

    /// Takes leases for as long as the order holds, and says whether the job finished.
    #[inline(always)]
    fn follow(&mut self, order: Order, supply: &mut Supply) -> bool {
        loop {
            let lease = match order.lease(self, supply.course(order.zone)) {
                Ok(lease) => lease,
                Err(_) if supply.events() >= MAX_EVENTS => return false,
                Err(Shortage { nodes, until }) => {
                    let held = if supply.spot.capacity.holds_rest { nodes } else { 0 };
                    self.wait(until, held, supply);
                    return false;
                }
            };
            if (Some(order.zone), lease.size) != (self.zone, self.leased) {
                self.move_to(Some(order.zone), lease.size, Some(supply));
            }
            let finished = self.hold(lease, Some(supply));
            if finished || !order.is_standing || !self.goes_on() {
                return finished;
            }
        }
    }

    #[inline(never)]
    fn run_on_firm(&mut self) -> bool {
        self.move_to(None, 0, None);
        self.goes_on() && self.hold(Lease::FIRM, None)
    }

    #[inline(always)]
    fn goes_on(&self) -> bool {
        self.now < self.horizon && self.ledger.trial.events < MAX_EVENTS
    }

    #[inline(never)]
    fn wait(&mut self, until: Time, held: u32, supply: &mut Supply) {
        let until = until.clamp(self.now, self.horizon);
        if held > 0 {
            let meter = Meter::new(held, supply.prices.mean(self.now, until));
            self.ledger.book([(Bucket::Waiting, until - self.now)], meter);
        } else {
            self.ledger.book_free_wait(until - self.now);
        }
        self.now = until;
    }

    /// Runs on a lease's nodes until they go, and says whether the job finished.
    #[inline(always)]
    fn hold(&mut self, lease: Lease, mut supply: Option<&mut Supply>) -> bool {
        if lease.from > self.now {
            self.ledger.book_free_wait(lease.from - self.now);
            self.now = lease.from;
        }
        let (began, last) = (self.now, lease.until.min(self.horizon));
        let mut end = self.attempt(lease.until, lease.preempted, &mut supply);
        if self.now < last && end != End::Finished {
            end = self.persist(lease, end, &mut supply);
        }
        let preempted = lease.preempted && self.now == lease.until && end != End::Finished;
        if preempted {
            // A job that is under repair has nothing left to lose.
            self.preemptions += u32::from(end == End::Stopped);
            self.ledger.note("preempted");
        }
        if self.has_billing_rules {
            self.settle(began, preempted, &mut supply);
        }
        if self.done > self.safe {
            self.roll_back_to(self.safe);
        }
        self.waiting_since = self.now;
        end == End::Finished
    }

    /// What a change of size costs.
    pub fn settling_time(&self) -> Time {
        self.run.restart + self.rhythm.wind_down()
    }
}

#[inline(never)]
fn rhythm(run: &Run, step: Time, (size, on_spot): (usize, bool)) -> Rhythm {
    let saving = if on_spot { run.saving_on_spot } else { run.saving_on_firm };
    Rhythm::new(run, saving, step.scaled(run.sizes[size].slowdown))
}

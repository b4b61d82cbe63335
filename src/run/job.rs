//! One job from submission to its last checkpoint, by the rules of a run.

use super::failures::Hazards;
use super::ledger::{Bucket, Charge, Ledger, Meter};
use super::policy::{Lease, Move, Policy};
use super::rhythm::Rhythm;
use super::{Fortune, Run};
use crate::market::{Billing, MAX_EVENTS, PricePath, Supply};
use crate::units::Time;

/// The deadline policy keeps this many standard deviations of lost time in hand for failures.
const RESERVE_SDS: f64 = 3.0;
/// An elastic job shrinks around a failed node only if that is away for this many restarts.
const RESTARTS_WORTH_SHRINKING: i64 = 3;

pub(super) struct Job<'a> {
    pub run: &'a Run,
    pub now: Time,
    /// The spot zone that it last ran in.
    pub zone: Option<usize>,
    pub waiting_since: Time,
    pub preemptions: u32,
    step: Time,
    fortune: Fortune,
    horizon: Time,
    /// How long the next start takes.
    start: Time,
    /// Steps that survive a failure, and steps that survive the loss of the nodes.
    done: i64,
    safe: i64,
    /// The rhythm, for a size and for whether the nodes are spot.
    rhythm: Rhythm,
    rhythm_for: (usize, bool),
    hazards: Hazards<'a>,
    has_billing_rules: bool,
    /// When each failed node is back, in order.
    returns: Vec<Time>,
    ledger: &'a mut Ledger,
}

/// The nodes of a lease, and their price.
struct Rent<'a, 'b> {
    nodes: u32,
    /// On spot.
    prices: Option<&'b mut PricePath<'a>>,
    firm_price: f64,
}

impl Rent<'_, '_> {
    #[inline(always)]
    fn meter(&mut self, from: Time, to: Time) -> Meter {
        let price = self.prices.as_mut().map_or(self.firm_price, |prices| prices.mean(from, to));
        Meter::new(self.nodes, price)
    }
}

/// How an attempt ended.
#[derive(Clone, Copy, PartialEq)]
enum End {
    Finished,
    Failed,
    /// By the end of the lease or the horizon, or to change its size.
    Stopped,
}

impl<'a> Job<'a> {
    pub fn new(
        run: &'a Run,
        step: Time,
        fortune: Fortune,
        horizon: Time,
        ledger: &'a mut Ledger,
    ) -> Self {
        let rhythm_for = (0, run.spot.is_some());
        Self {
            run,
            now: Time::ZERO,
            zone: None,
            waiting_since: Time::ZERO,
            preemptions: 0,
            step,
            fortune,
            horizon,
            start: run.startup,
            done: 0,
            safe: 0,
            rhythm: rhythm(run, step, rhythm_for),
            rhythm_for,
            hazards: Hazards::new(&run.failures, run.nodes(), fortune.failures),
            has_billing_rules: run.tariff.billing != Billing::default(),
            returns: Vec::new(),
            ledger,
        }
    }

    /// Whether the job finishes.
    pub fn run(mut self, policy: Policy) -> bool {
        let Fortune { capacity, price, .. } = self.fortune;
        let mut supply =
            self.run.spot.as_ref().map(|spot| Supply::new(spot, capacity, price, self.horizon));
        let events = |supply: &Option<Supply>| supply.as_ref().map_or(0, |supply| supply.events);
        let mut finished = false;
        while !finished && self.goes_on() && events(&supply) < MAX_EVENTS {
            let next = match &mut supply {
                Some(supply) => policy.decide(&self, supply),
                None => Move::FIRM,
            };
            match next {
                Move::Wait { until, held } => {
                    let until = until.clamp(self.now, self.horizon);
                    match supply.as_mut().filter(|_| held > 0) {
                        Some(supply) => {
                            let meter = Meter::new(held, supply.prices.mean(self.now, until));
                            self.ledger.book([(Bucket::Waiting, until - self.now)], meter);
                        }
                        None => self.ledger.book_free_wait(until - self.now),
                    }
                    self.now = until;
                }
                Move::Hold(lease) => finished = self.hold(lease, &mut supply),
            }
        }
        self.ledger.flush();
        self.ledger.trial.preemptions += self.preemptions;
        self.ledger.trial.events += events(&supply);
        finished
    }

    #[inline(always)]
    fn goes_on(&self) -> bool {
        self.now < self.horizon && self.ledger.trial.events < MAX_EVENTS
    }

    /// Runs on a lease's nodes until they go, and says whether the job finished.
    #[inline(always)]
    fn hold(&mut self, lease: Lease, supply: &mut Option<Supply<'a>>) -> bool {
        if let (Some(from), Some(to), Some(supply)) = (self.zone, lease.zone, &supply)
            && from != to
            && supply.zone(from).region != supply.zone(to).region
            && self.safe > 0
        {
            self.start += self.run.region_change;
            self.ledger.trial.charges[Charge::Egress] += self.run.tariff.egress_usd;
        }
        if lease.from > self.now {
            self.ledger.book_free_wait(lease.from - self.now);
        }
        (self.zone, self.now) = (lease.zone, self.now.max(lease.from));
        let (run, began) = (self.run, self.now);
        let nodes = run.sizes[lease.size].nodes + run.failures.spares;
        self.ledger.enter(|| Some(supply.as_ref()?.zone(lease.zone?).name.clone()));
        let prices = supply.as_mut().filter(|_| lease.zone.is_some()).map(|it| &mut it.prices);
        let mut rent = Rent { nodes, prices, firm_price: run.tariff.usd_per_node_hour };
        let (mut part, last) = (lease, lease.until.min(self.horizon));
        let end = loop {
            let end = self.attempt(part, &mut rent);
            if self.now >= last || end == End::Finished || !self.goes_on() {
                break end;
            }
            let (size, until) = self.mend(lease.size, lease.until, end == End::Failed, &mut rent);
            part =
                Lease { size, until, preempted: lease.preempted && until == lease.until, ..lease };
            if self.now >= last {
                break end;
            }
        };
        let finished = end == End::Finished;
        let preempted = lease.preempted && self.now == lease.until && !finished;
        if preempted {
            // A job that is under repair has nothing left to lose.
            self.preemptions += u32::from(end == End::Stopped);
            self.ledger.note("preempted");
        }
        if self.has_billing_rules {
            let mut meter = rent.meter(began, self.now);
            let holding = supply.as_mut().filter(|it| preempted && it.spot.capacity.holds_rest);
            let kept = holding.zip(lease.zone).map(|(it, zone)| it.available(zone, self.now).0);
            if let Some(kept) = kept {
                meter = meter.less(kept + run.failures.spares);
            }
            self.settle(self.now - began, preempted && kept.is_none(), meter);
        }
        if self.done > self.safe {
            self.roll_back_to(self.safe);
        }
        self.returns.clear();
        self.waiting_since = self.now;
        finished
    }

    /// Starts and trains until something ends that.
    #[inline(always)]
    fn attempt(&mut self, lease: Lease, rent: &mut Rent) -> End {
        if self.rhythm_for != (lease.size, lease.zone.is_some()) {
            self.rhythm_for = (lease.size, lease.zone.is_some());
            self.rhythm = rhythm(self.run, self.step, self.rhythm_for);
        }
        let (rhythm, began, last) = (&self.rhythm, self.now, lease.until.min(self.horizon));
        let stop = began + (last - began).min(self.hazards.healthy_for());
        let training_from = stop.min(began + self.start);
        let lead = match lease.preempted {
            true => self.run.notice,
            false => (lease.until < Time::NEVER).then(|| rhythm.wind_down()),
        };
        let warned = lead.map(|lead| lease.until - lead).filter(|&warned| warned < stop);
        let warning = warned.map(|warned| (warned - training_from).max(Time::ZERO));
        let progress = rhythm.progress(self.done, self.safe, stop - training_from, warning);
        let (work, at_rest) = (progress.work, progress.at_rest && began + self.start <= stop);
        (self.done, self.safe) =
            (self.done + work.steps, progress.safe.min(self.done + work.steps));
        let upload = if at_rest { rhythm.upload } else { Time::ZERO };
        let worked = training_from + rhythm.duration(work) + upload;
        let (until, rest, end) = match at_rest {
            true if self.done == rhythm.steps => (worked, Bucket::Idle, End::Finished),
            true => (last, Bucket::Idle, End::Stopped),
            false => (stop, Bucket::Lost, if stop < last { End::Failed } else { End::Stopped }),
        };
        let intervals = [
            (Bucket::Starting, training_from - began),
            (Bucket::Training, rhythm.step * work.steps),
            (Bucket::Evaluating, work.evaluating),
            (Bucket::Checkpoint, rhythm.pause * work.saves + upload),
            (rest, until - worked),
        ];
        self.ledger.book(intervals, rent.meter(began, until));
        self.ledger.trial.events += 1;
        self.hazards.ran(if at_rest { worked } else { until } - began);
        (self.now, self.start) = (until, self.run.restart);
        end
    }

    /// Waits until the job can start again on a lease. Gives the size that it then runs at, and until when.
    #[inline(never)]
    fn mend(&mut self, size: usize, until: Time, failed: bool, rent: &mut Rent) -> (usize, Time) {
        let (run, mut ready) = (self.run, self.now);
        if failed {
            let fault = self.hazards.strike();
            self.ledger.trial.failures += 1;
            self.ledger.note(fault.name);
            self.returns.extend((0..fault.nodes).map(|_| self.now + fault.outage));
            self.returns.sort();
            ready += fault.delay;
            self.roll_back_to((self.done - fault.rollback.whole(self.rhythm.step)).max(0));
        }
        self.returns.retain(|&back| back > ready);
        let missing = (self.returns.len() as u32).saturating_sub(run.failures.spares);
        let mut part = (size, until);
        if missing > 0 {
            let back = self.returns[missing as usize - 1];
            let working = run.sizes[size].nodes.saturating_sub(missing);
            let worth_it = back - ready > self.settling_time() * RESTARTS_WORTH_SHRINKING;
            match run.sizes.iter().position(|size| size.nodes <= working).filter(|_| worth_it) {
                Some(smaller) => part = (smaller, back.min(until)),
                None => ready = back,
            }
        }
        let ready = ready.min(until).min(self.horizon);
        self.ledger.book([(Bucket::Repair, ready - self.now)], rent.meter(self.now, ready));
        self.now = ready;
        part
    }

    #[cold]
    fn roll_back_to(&mut self, steps: i64) {
        if steps < self.done {
            self.ledger.undo(self.rhythm.step * (self.done - steps));
            (self.done, self.safe) = (steps, self.safe.min(steps));
        }
    }

    /// Applies the provider's rules to nodes that were `held` and are now gone.
    fn settle(&mut self, held: Time, preempted: bool, meter: Meter) {
        let (billing, charges) = (self.run.tariff.billing, &mut self.ledger.trial.charges);
        let mut rounding = meter.usd(billing.billed(held) - held);
        if preempted && held < billing.free_if_preempted_within {
            // Only one node is known to have been taken. The job lets the others go, and pays.
            let one = 1.0 / f64::from(meter.nodes);
            charges[Charge::Refund] -= one * meter.usd(held);
            rounding *= 1.0 - one;
        }
        charges[Charge::Rounding] += rounding;
    }

    /// What a change of size costs.
    pub fn settling_time(&self) -> Time {
        self.run.restart + self.rhythm.wind_down()
    }

    /// The last moment at which to start on spot, and at which to leave a lease that starts now,
    /// such that firm nodes can end the job by `deadline` whenever a preemption comes.
    #[inline(never)]
    pub fn leeway(&self, deadline: Time) -> (Time, Time) {
        let (run, spot) = (self.run, &self.rhythm);
        let firm = rhythm(run, self.step, (0, false));
        let work = firm.remaining(self.safe);
        let (mean, variance) =
            run.failures.losses(run.nodes(), run.restart, run.saving_on_firm.interval);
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

#[inline(never)]
fn rhythm(run: &Run, step: Time, (size, on_spot): (usize, bool)) -> Rhythm {
    let saving = if on_spot { run.saving_on_spot } else { run.saving_on_firm };
    Rhythm::new(run, saving, step.scaled(run.sizes[size].slowdown))
}

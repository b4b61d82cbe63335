//! One job from submission to its last checkpoint, by the rules of a run.

use super::failures::Hazards;
use super::ledger::{Bucket, Charge, Ledger, Meter};
use super::policy::{Lease, Move, Policy};
use super::rhythm::{Progress, Rhythm};
use super::{Fortune, Run};
use crate::luck::Luck;
use crate::market::{Billing, MAX_EVENTS, Price, Supply};
use crate::units::Time;

/// The deadline policy keeps this many standard deviations of lost time in hand for failures.
const RESERVE_SDS: f64 = 3.0;
/// An elastic job shrinks around a failed node only if that is away for this many restarts.
const RESTARTS_WORTH_SHRINKING: i64 = 3;

/// It owns what it reads in each attempt, so that all of that lies in one stack frame.
pub(super) struct Job<'a> {
    pub run: &'a Run,
    pub now: Time,
    /// The spot zone that it last ran in.
    pub zone: Option<usize>,
    pub waiting_since: Time,
    pub preemptions: u32,
    /// The fewest nodes that it runs on.
    pub least: u32,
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
    ledger: Ledger,
}

/// How an attempt ended.
#[derive(Clone, Copy, PartialEq)]
enum End {
    Finished,
    Failed,
    /// By the end of the lease or the horizon, or to change its size.
    Stopped,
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
            ledger,
        }
    }

    /// Whether the job finishes.
    #[inline(always)]
    fn run_on_spot(&mut self, policy: Policy, supply: &mut Supply) -> bool {
        let finished = loop {
            if !self.goes_on() {
                break false;
            }
            match policy.decide(self, supply) {
                Move::Hold(lease) if self.hold(lease, Some(supply)) => break true,
                Move::Hold(_) => {}
                Move::Wait { .. } if supply.events() >= MAX_EVENTS => break false,
                Move::Wait { until, held } => self.wait(until, held, supply),
                Move::Firm => {
                    let (left, finished) = (self.now, self.run_on_firm());
                    self.ledger.trial.off_spot += self.now - left;
                    break finished;
                }
            }
        };
        self.ledger.trial.events += supply.events();
        finished && supply.events() < MAX_EVENTS
    }

    #[inline(never)]
    fn run_on_firm(&mut self) -> bool {
        self.move_to(&Lease::FIRM, None);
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
        if (lease.zone, lease.size) != (self.zone, self.leased) {
            self.move_to(&{ lease }, supply.as_deref());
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

    /// Mends the job and starts it again, for as long as its lease lasts.
    #[inline(never)]
    fn persist(&mut self, lease: Lease, mut end: End, supply: &mut Option<&mut Supply>) -> End {
        let last = lease.until.min(self.horizon);
        while self.now < last && end != End::Finished && self.goes_on() {
            let (size, until) = self.mend(lease.until, end == End::Failed, supply);
            if self.now < last {
                self.resize(size);
                end = self.attempt(until, lease.preempted && until == lease.until, supply);
            }
        }
        // What only its failed nodes had saved goes with them.
        self.roll_back_to(self.safe);
        self.resize(self.leased);
        self.returns.clear();
        end
    }

    /// Another zone or size, or firm nodes. A checkpoint has to follow the job to another region.
    #[inline(never)]
    fn move_to(&mut self, lease: &Lease, supply: Option<&Supply>) {
        let run = self.run;
        let [from, to] = [self.zone, lease.zone].map(|zone| Some(supply?.zone(zone?)));
        if from.zip(to).is_some_and(|(from, to)| from.region != to.region) && self.safe > 0 {
            self.start += run.region_change;
            self.ledger.trial.charges[Charge::Egress] += run.tariff.egress_usd;
        }
        self.ledger.enter(to.map(|zone| &*zone.name));
        let price = match supply.map(|supply| &supply.spot.price) {
            None => Some(run.tariff.usd_per_node_hour),
            Some(Price::Constant(price)) => Some(*price),
            Some(_) => None,
        };
        let nodes = run.sizes[lease.size].nodes + run.failures.spares;
        (self.meter, self.price_moves) = (Meter::new(nodes, price.unwrap_or(0.0)), price.is_none());
        (self.zone, self.leased) = (lease.zone, lease.size);
        self.resize(lease.size);
    }

    fn resize(&mut self, size: usize) {
        if self.rhythm_for != (size, self.zone.is_some()) {
            self.rhythm_for = (size, self.zone.is_some());
            self.rhythm = rhythm(self.run, self.step, self.rhythm_for);
        }
    }

    /// What the lease costs from now until then.
    #[inline(always)]
    fn meter(&self, from: Time, to: Time, supply: &mut Option<&mut Supply>) -> Meter {
        match supply {
            Some(supply) if self.price_moves => {
                Meter::new(self.meter.nodes, supply.prices.mean(from, to))
            }
            _ => self.meter,
        }
    }

    /// Starts and trains until something ends that, at the latest at `until`.
    #[inline(always)]
    fn attempt(&mut self, until: Time, preempted: bool, supply: &mut Option<&mut Supply>) -> End {
        let (rhythm, began) = (&self.rhythm, self.now);
        // From here on, times count from `began`.
        let lease = until.min(self.horizon) - began;
        let stop = lease.min(self.hazards.healthy_for());
        let starting = stop.min(self.start);
        let lead = match preempted {
            true => self.run.notice,
            false => (until < Time::NEVER).then(|| rhythm.wind_down()),
        };
        let warned = lead.map(|lead| until - lead - began).filter(|&warned| warned < stop);
        let warning = warned.map(|warned| (warned - starting).max(Time::ZERO));
        let Progress { work, safe, at_rest } =
            rhythm.progress(self.done, self.safe, stop - starting, warning);
        self.done += work.steps;
        self.safe = safe.min(self.done);
        let (training, mut saving) = (rhythm.step * work.steps, rhythm.pause * work.saves);
        let mut worked = starting + training + work.evaluating + saving;
        let (mut held, mut ran, mut rest) = (stop, stop, Bucket::Lost);
        let mut end = if stop < lease { End::Failed } else { End::Stopped };
        if at_rest && self.start <= stop {
            std::hint::cold_path();
            (saving, worked) = (saving + rhythm.upload, worked + rhythm.upload);
            (ran, rest) = (worked, Bucket::Idle);
            (held, end) = if self.done == rhythm.steps {
                (worked, End::Finished)
            } else {
                (lease, End::Stopped)
            };
        }
        let intervals = [
            (Bucket::Starting, starting),
            (Bucket::Training, training),
            (Bucket::Evaluating, work.evaluating),
            (Bucket::Checkpoint, saving),
            (rest, held - worked),
        ];
        (self.now, self.start) = (began + held, self.run.restart);
        self.hazards.ran(ran);
        self.ledger.trial.events += 1;
        self.ledger.book(intervals, self.meter(began, self.now, supply));
        end
    }

    /// Waits until the job can start again on a lease. Gives the size that it then runs at, and until when.
    fn mend(
        &mut self,
        until: Time,
        failed: bool,
        supply: &mut Option<&mut Supply>,
    ) -> (usize, Time) {
        let (run, size, mut ready) = (self.run, self.leased, self.now);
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
        self.ledger.book([(Bucket::Repair, ready - self.now)], self.meter(self.now, ready, supply));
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

    /// Applies the provider's rules to the nodes that were held since `began` and are now gone.
    #[inline(never)]
    fn settle(&mut self, began: Time, preempted: bool, supply: &mut Option<&mut Supply>) {
        let (held, mut meter) = (self.now - began, self.meter(began, self.now, supply));
        let holding = supply.as_mut().filter(|it| preempted && it.spot.capacity.holds_rest);
        let kept =
            holding.zip(self.zone).map(|(it, zone)| it.course(zone).available(self.now).nodes);
        if let Some(kept) = kept {
            meter = meter.less(kept + self.run.failures.spares);
        }
        let (billing, charges) = (self.run.tariff.billing, &mut self.ledger.trial.charges);
        let mut rounding = meter.usd(billing.billed(held) - held);
        if preempted && kept.is_none() && held < billing.free_if_preempted_within {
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

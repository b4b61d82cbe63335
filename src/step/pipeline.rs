//! A whole step as events: blocks in the schedule's order, with the traffic between ranks.

use enum_map::EnumMap;
use rustc_hash::FxHashMap;

use super::blocks::Blocks;
use super::breakdown::{Activity, Breakdown};
use super::engine::{Graph, Job, TaskId, Timeline};
use super::layout::Layout;
use super::ranks::Column;
use super::schedule::{Direction, Order, Pass};
use crate::constants::Constant;
use crate::error::{Error, Result};
use crate::network::{Link, Transfer};
use crate::units::Time;

/// A schedule repeats every `pp` micro-batches once it is full, which takes at least this many rounds.
const ROUNDS_TO_FILL: u32 = 2;
const FEW_PASSES: u64 = 500;
/// Two estimates of a round that agree within this share show that it is full.
const STEADY: f64 = 0.0005;
/// After this many passes it is taken to be full anyway.
const LONGEST_WARM_UP: u64 = 20_000;
/// The most passes in a timeline, or in a simulation of every rank.
const MAX_PASSES: u64 = 4_000_000;

/// One thing that a rank does.
#[derive(Debug, Clone, PartialEq)]
pub struct Span {
    /// The simulated rank, and its pipeline stage.
    pub rank: u32,
    pub stage: u32,
    pub activity: Activity,
    pub name: String,
    pub start: Time,
    pub duration: Time,
}

/// Where the step's time goes on its busiest stage.
pub fn simulate(blocks: &Blocks) -> Breakdown {
    let whole = || Events::build(blocks, blocks.layout.micro_batches).account();
    let mut step = extended(blocks).unwrap_or_else(whole);
    step.add(Activity::InputStall, (input_s(blocks) - step.total()).max(0.0));
    step
}

/// A long step from a short one, once each further round adds the same. None if that saves nothing.
fn extended(blocks: &Blocks) -> Option<Breakdown> {
    let (layout, pp) = (&blocks.layout, blocks.layout.pp);
    // Uneven stages may take long to show which of them sets the pace, so a shallow pipeline gets more rounds.
    let rounds = if pp > 1 { FEW_PASSES / passes(layout, pp) } else { 0 };
    let mut short = ROUNDS_TO_FILL.max(rounds as u32) * pp + layout.micro_batches % pp;
    let mut expected_s = blocks.lower_bound_s(short + pp) - blocks.lower_bound_s(short);
    while 2 * short + pp < layout.micro_batches {
        let [mut step, longer] =
            [short, short + pp].map(|count| Events::build(blocks, count).account());
        let round_s = longer.total() - step.total();
        if (round_s - expected_s).abs() > STEADY * round_s
            && passes(layout, short) < LONGEST_WARM_UP
        {
            (short, expected_s) = (short + short / pp * pp, round_s);
            continue;
        }
        let rounds = f64::from((layout.micro_batches - short) / pp);
        let total_s =
            (step.total() + rounds * round_s).max(blocks.lower_bound_s(layout.micro_batches));
        for (activity, seconds) in &mut step.0 {
            *seconds = (*seconds + rounds * (longer.0[activity] - *seconds)).max(0.0);
        }
        let mut scaled = Breakdown::default();
        scaled.add_scaled(&step, total_s / step.total());
        return Some(scaled);
    }
    None
}

/// The loader works ahead, so it holds a step back only when it is the slower of the two.
fn input_s(blocks: &Blocks) -> f64 {
    let workload = &blocks.training.workload;
    workload.input_samples_per_s.map_or(0.0, |rate| f64::from(workload.global_batch) / rate)
}

fn passes(layout: &Layout, micro_batches: u32) -> u64 {
    2 * u64::from(layout.chunks()) * u64::from(micro_batches)
}

pub fn check_unfolded_size(layout: &Layout, gpus: u32) -> Result<()> {
    let simulated = layout.micro_batches.min((2 * ROUNDS_TO_FILL + 3) * layout.pp);
    within_limit(
        passes(layout, simulated.max(16)) * u64::from(gpus / layout.pp),
        "leave out --every-rank, or use fewer GPUs",
    )
}

fn within_limit(passes: u64, remedy: &str) -> Result<()> {
    if passes <= MAX_PASSES {
        return Ok(());
    }
    Err(Error::new(format!("the step has {passes} passes, over the limit of {MAX_PASSES}"))
        .remedy(remedy))
}

pub fn timeline(blocks: &Blocks) -> Result<Vec<Span>> {
    let (layout, ranks) = (&blocks.layout, &blocks.ranks);
    let total = passes(layout, layout.micro_batches) * ranks.columns.len() as u64;
    within_limit(total, "trace a smaller workload.global_batch, without --every-rank")?;
    let events = Events::build(blocks, layout.micro_batches);
    let timeline = events.graph.run();
    let mut spans = Vec::new();
    for (label, task) in
        events.labels.iter().zip(0..).filter(|(_, task)| timeline.duration(*task) > Time::ZERO)
    {
        let describe = |pass: Pass| match layout.vpp {
            1 => format!("{}", pass.micro_batch),
            _ => format!("{} chunk {}", pass.micro_batch, pass.chunk),
        };
        let name = match label.what {
            What::Block(pass) if pass.direction == Direction::Forward => {
                format!("forward {}", describe(pass))
            }
            What::Block(pass) => format!("backward {}", describe(pass)),
            What::Send(pass) => format!("send {}", describe(pass)),
            What::Sync(Direction::Forward) => "gather weights".into(),
            What::Sync(Direction::Backward) => "reduce gradients".into(),
            What::Update => "optimizer".into(),
        };
        let takes_part = |(index, column): &(usize, &Column)| match label.what {
            What::Block(_) | What::Update => column.team == label.who as usize,
            What::Send(_) => *index == label.who as usize,
            What::Sync(_) => column.data_group == label.who as usize,
        };
        spans.extend(ranks.columns.iter().enumerate().filter(takes_part).map(|(_, column)| Span {
            rank: ranks.rank(label.stage, column.offset),
            stage: label.stage,
            activity: label.what.activity(),
            name: name.clone(),
            start: timeline.start(task),
            duration: timeline.duration(task),
        }));
    }
    Ok(spans)
}

#[derive(Debug, Clone, Copy)]
enum What {
    Block(Pass),
    Send(Pass),
    Sync(Direction),
    Update,
}

impl What {
    fn activity(self) -> Activity {
        match self {
            Self::Block(_) => Activity::Compute,
            Self::Send(_) => Activity::PipelineComm,
            Self::Sync(_) => Activity::DataComm,
            Self::Update => Activity::Optimizer,
        }
    }
}

/// `who` is a team for blocks and updates, a column for sends, and a data group for syncs.
#[derive(Debug, Clone, Copy)]
struct Label {
    what: What,
    stage: u32,
    who: u32,
}

/// The tasks of one pass on one team, and the task that follows them there.
#[derive(Debug, Clone, Copy, Default)]
struct Ends {
    first: TaskId,
    last: TaskId,
    next: Option<TaskId>,
}

struct Events<'a> {
    blocks: &'a Blocks<'a>,
    micro_batches: u32,
    places: u32,
    graph: Graph,
    labels: Vec<Label>,
    links: FxHashMap<(Link, u32), u32>,
    ends: Vec<Ends>,
    /// The last task so far of each team and each data group, in the stage being built.
    teams: Vec<Option<TaskId>>,
    groups: Vec<Option<TaskId>>,
}

impl<'a> Events<'a> {
    fn build(blocks: &'a Blocks<'a>, micro_batches: u32) -> Self {
        let (layout, ranks) = (&blocks.layout, &blocks.ranks);
        let places = Order::places(layout, micro_batches);
        let count = passes(layout, places) as usize;
        let tasks = count * (ranks.teams.len() + ranks.columns.len()) + 80 * layout.pp as usize;
        let mut events = Self {
            blocks,
            micro_batches,
            places,
            graph: Graph::with_capacity(tasks),
            labels: Vec::with_capacity(tasks),
            links: FxHashMap::default(),
            ends: vec![Ends::default(); count * ranks.teams.len()],
            teams: Vec::new(),
            groups: Vec::new(),
        };
        let finished: Vec<_> = (0..layout.pp).flat_map(|stage| events.add_stage(stage)).collect();
        (0..layout.pp).for_each(|stage| events.add_sends(stage));
        // Clipping needs the norm of all gradients, so no stage updates before the last is done.
        let all_done = events.add(
            What::Sync(Direction::Backward),
            0,
            0,
            Job::fixed(blocks.embedding_sync_s),
            finished,
        );
        for (stage, costs) in (0..).zip(&blocks.stages) {
            for (team, update) in costs.updates.iter().enumerate() {
                events.add(What::Update, stage, team, Job::fixed(update.total()), [all_done]);
            }
        }
        events
    }

    /// Adds a stage's passes and its data-parallel traffic, and returns their last tasks.
    fn add_stage(&mut self, stage: u32) -> Vec<TaskId> {
        let (blocks, costs) = (self.blocks, &self.blocks.stages[stage as usize]);
        self.teams = vec![None; blocks.ranks.teams.len()];
        self.groups = vec![None; blocks.ranks.data_groups];
        let exposed = |direction| {
            costs.syncs.iter().fold(Transfer::default(), |sum, sync| sum + sync[direction].exposed)
        };
        let seconds: Vec<Vec<EnumMap<Direction, f64>>> = (costs.blocks.iter())
            .map(|chunks| {
                chunks.iter().map(|block| block.passes.map(|_, pass| pass.total())).collect()
            })
            .collect();

        self.add_sync(stage, Direction::Forward, &exposed(Direction::Forward));
        let (mut previous, mut awaits_weights) = (None, true);
        for pass in Order::new(&blocks.layout, stage, self.micro_batches).passes() {
            let sync = &costs.syncs[pass.chunk as usize][pass.direction];
            let synced =
                if pass.direction == Direction::Forward { 0 } else { self.micro_batches - 1 };
            let buckets = if pass.micro_batch == synced { sync.buckets } else { 0 };
            let slices = buckets.max(1);
            let index = self.index(stage, pass);
            for slice in 0..slices {
                if buckets > 0 && pass.direction == Direction::Forward {
                    self.add_sync(stage, pass.direction, &sync.bucket);
                    awaits_weights = true;
                }
                for (team, seconds) in seconds.iter().enumerate() {
                    let mut seconds =
                        seconds[pass.chunk as usize][pass.direction] / f64::from(slices);
                    if pass.micro_batch >= self.micro_batches {
                        seconds = 0.0;
                    } else if buckets > 0 {
                        seconds += blocks.training.values()[Constant::Interference]
                            * sync.bucket.seconds().min(seconds);
                    }
                    let task = self.add(
                        What::Block(pass),
                        stage,
                        team,
                        Job::fixed(seconds),
                        self.teams[team],
                    );
                    if awaits_weights {
                        self.groups
                            .iter()
                            .flatten()
                            .for_each(|&weights| self.graph.order(weights, task));
                    }
                    self.teams[team] = Some(task);
                    self.ends[index + team].last = task;
                    if slice == 0 {
                        self.ends[index + team].first = task;
                        previous
                            .into_iter()
                            .for_each(|before: usize| self.ends[before + team].next = Some(task));
                    }
                }
                awaits_weights = false;
                if buckets > 0 && pass.direction == Direction::Backward {
                    self.add_sync(stage, pass.direction, &sync.bucket);
                }
            }
            previous = Some(index);
        }
        self.add_sync(stage, Direction::Backward, &exposed(Direction::Backward));
        self.teams.iter().chain(&self.groups).flatten().copied().collect()
    }

    /// One collective for each data group, after its last one. Gradients also wait for every team.
    fn add_sync(&mut self, stage: u32, direction: Direction, transfer: &Transfer) {
        let columns = &self.blocks.ranks.columns;
        for group in (0..self.groups.len()).filter(|_| transfer.seconds() > 0.0) {
            let job = self.flow(
                stage,
                columns.iter().filter(|column| column.data_group == group),
                transfer,
            );
            let task = self.add(What::Sync(direction), stage, group, job, self.groups[group]);
            if direction == Direction::Backward {
                self.teams
                    .iter()
                    .flatten()
                    .for_each(|&gradients| self.graph.order(gradients, task));
            }
            self.groups[group] = Some(task);
        }
    }

    fn add_sends(&mut self, stage: u32) {
        let blocks = self.blocks;
        let Layout { pp, vpp, .. } = blocks.layout;
        for (who, column) in blocks.ranks.columns.iter().enumerate().filter(|_| pp > 1) {
            let jobs = blocks.stages[stage as usize].sends[who]
                .map(|_, send| self.flow(stage, [column].into_iter(), &send));
            // Sends to one neighbour leave in order.
            let mut earlier = EnumMap::<Direction, Option<TaskId>>::default();
            for pass in Order::new(&blocks.layout, stage, self.micro_batches).passes() {
                let (direction, from) = (pass.direction, pass.chunk * pp + stage);
                let to =
                    if direction == Direction::Forward { from + 1 } else { from.wrapping_sub(1) };
                if to >= pp * vpp || pass.micro_batch >= self.micro_batches {
                    continue;
                }
                let source = self.ends[self.index(stage, pass) + column.team];
                let target =
                    self.ends[self.index(to % pp, Pass { chunk: to / pp, ..pass }) + column.team];
                let after = earlier[direction].into_iter().chain([source.last]);
                let task = self.add(What::Send(pass), stage, who, jobs[direction], after);
                earlier[direction] = Some(task);
                self.graph.order(task, target.first);
                // Only the interleaved schedule goes on computing while it sends.
                if let Some(next) = source.next.filter(|_| vpp == 1) {
                    self.graph.order(task, next);
                }
            }
        }
    }

    /// A flow in which these columns' ranks, and those that they stand for, each do `transfer`.
    fn flow<'c>(
        &mut self,
        stage: u32,
        columns: impl Iterator<Item = &'c Column>,
        transfer: &Transfer,
    ) -> Job {
        let (fabric, ranks) = (&self.blocks.training.fabric, &self.blocks.ranks);
        let used = |column| {
            transfer
                .busy_s
                .iter()
                .filter(|(_, busy)| **busy > 0.0)
                .map(move |(link, busy)| (column, link, busy))
        };
        let busy = columns.flat_map(used).map(|(column, link, busy): (&Column, _, _)| {
            let (served, unnamed) = (fabric.served(link), self.links.len() as u32);
            let id = *self
                .links
                .entry((link, ranks.rank(stage, column.offset) / served))
                .or_insert(unnamed);
            (id, busy * f64::from(column.ranks.min(served)) / f64::from(served))
        });
        self.graph.flow(busy, transfer.wire_s(), transfer.latency_s)
    }

    fn add(
        &mut self,
        what: What,
        stage: u32,
        who: usize,
        job: Job,
        after: impl IntoIterator<Item = TaskId>,
    ) -> TaskId {
        self.labels.push(Label { what, stage, who: who as u32 });
        self.graph.add(job, after)
    }

    /// Where the first team's [`Ends`] of a pass are kept.
    fn index(&self, stage: u32, pass: Pass) -> usize {
        let chunk = (pass.chunk * self.blocks.layout.pp + stage) as usize;
        let place = (2 * chunk + pass.direction as usize) * self.places as usize
            + pass.micro_batch as usize;
        place * self.blocks.ranks.teams.len()
    }

    /// Runs the events, and books the time of the busiest team.
    fn account(self) -> Breakdown {
        let Self { blocks, labels, graph, micro_batches, .. } = self;
        let timeline = graph.run();
        let teams = (0..).zip(&blocks.stages).flat_map(|(stage, costs)| {
            (0..).zip(&costs.blocks).map(move |(team, chunks)| (stage, team, chunks))
        });
        let work = |chunks: &[super::blocks::Block]| {
            chunks.iter().flat_map(|b| b.passes.values()).map(Breakdown::total).sum::<f64>()
        };
        let mut step = Breakdown::default();
        let Some((stage, team, chunks)) = teams.max_by(|a, b| work(a.2).total_cmp(&work(b.2)))
        else {
            return step;
        };
        for pass in chunks.iter().flat_map(|block| block.passes.values()) {
            step.add_scaled(pass, micro_batches.into());
        }
        step.add_scaled(&blocks.stages[stage as usize].updates[team as usize], 1.0);

        let (mut now, mut end, mut busy, mut waits) =
            (Time::ZERO, Time::ZERO, Time::ZERO, Breakdown::default());
        for (label, task) in labels.iter().zip(0..) {
            end = end.max(timeline.end(task));
            if matches!(label.what, What::Block(_) | What::Update)
                && (label.stage, label.who) == (stage, team)
            {
                book_wait(&mut waits, &timeline, &labels, task, timeline.start(task) - now);
                busy += timeline.duration(task);
                now = timeline.end(task);
            }
        }
        // What the passes took beyond their blocks is the slowdown from the buckets beside them.
        let mut syncs = blocks.stages[stage as usize].syncs.iter().flat_map(EnumMap::values);
        if syncs.any(|sync| sync.buckets > 0) {
            step.add(Activity::DataComm, (busy.secs() - step.total()).max(0.0));
        }
        step.add_scaled(&waits, 1.0);
        step.add(Activity::Bubble, (end - now).secs());
        step
    }
}

/// A wait goes to the transfers that led straight to `task`. The rest of it is bubble.
fn book_wait(
    waits: &mut Breakdown,
    timeline: &Timeline,
    labels: &[Label],
    task: TaskId,
    mut wait: Time,
) {
    for cause in timeline.causes(task) {
        let what = labels[cause as usize].what;
        if wait == Time::ZERO || !matches!(what, What::Send(_) | What::Sync(_)) {
            break;
        }
        let part = wait.min(timeline.duration(cause));
        waits.add(what.activity(), part.secs());
        wait -= part;
    }
    waits.add(Activity::Bubble, wait.secs());
}

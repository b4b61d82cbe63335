//! The discrete-event engine: tasks that wait for each other, and flows that share links.
//!
//! A task without a flow ends a known time after its last predecessor, so it needs no event.
//! Only the starts and ends of flows, which change each other's rates, pass through the queue.

use std::mem::replace;

use smallvec::SmallVec;

use crate::network::{Demand, FairShare};
use crate::queue::Queue;
use crate::units::Time;

pub type TaskId = u32;
const NONE: u32 = u32::MAX;

/// What a task does: optionally move data over a route, then take a fixed time.
#[derive(Debug, Clone, Copy, Default)]
pub struct Job {
    /// The route, and the seconds that the data needs at rate 1.
    flow: Option<(u32, f64)>,
    delay: Time,
}

impl Job {
    pub fn fixed(seconds: f64) -> Self {
        Self { flow: None, delay: Time::from_secs(seconds) }
    }
}

#[derive(Debug)]
struct Task {
    job: Job,
    start: Time,
    end: Time,
    waiting_for: u32,
    first_edge: u32,
    /// The predecessor that ended last.
    cause: TaskId,
}

#[derive(Debug, Default)]
pub struct Graph {
    tasks: Vec<Task>,
    /// Linked lists of successors: the successor, and the next edge.
    edges: Vec<(TaskId, u32)>,
    routes: Vec<SmallVec<[Demand; 3]>>,
    links: usize,
}

impl Graph {
    pub fn with_capacity(tasks: usize) -> Self {
        Self {
            tasks: Vec::with_capacity(tasks),
            edges: Vec::with_capacity(2 * tasks),
            ..Self::default()
        }
    }

    /// A job that needs these seconds on these links, then `latency_s`. Links may repeat.
    ///
    /// At rate 1 it takes `wire_s`, and fair shares are equal rates. So a flow that stands for
    /// many ranks gets what they would get together.
    pub fn flow(
        &mut self,
        busy_s: impl Iterator<Item = (u32, f64)>,
        wire_s: f64,
        latency_s: f64,
    ) -> Job {
        let used = busy_s.filter(|(_, seconds)| *seconds > 0.0);
        let mut route: SmallVec<[Demand; 3]> =
            used.map(|(resource, weight)| Demand { resource, weight }).collect();
        route.sort_by_key(|demand| demand.resource);
        route.dedup_by(|later, first| {
            let same = later.resource == first.resource;
            first.weight += if same { later.weight } else { 0.0 };
            same
        });
        let Some(last) = route.last() else { return Job::fixed(latency_s) };
        self.links = self.links.max(last.resource as usize + 1);

        route.iter_mut().for_each(|demand| demand.weight /= wire_s);
        self.routes.push(route);
        Job {
            flow: Some((self.routes.len() as u32 - 1, wire_s)),
            delay: Time::from_secs(latency_s),
        }
    }

    pub fn add(&mut self, job: Job, after: impl IntoIterator<Item = TaskId>) -> TaskId {
        let id = self.tasks.len() as TaskId;
        let (start, end) = (Time::ZERO, Time::NEVER);
        self.tasks.push(Task { job, start, end, waiting_for: 0, first_edge: NONE, cause: NONE });
        after.into_iter().for_each(|before| self.order(before, id));
        id
    }

    pub fn order(&mut self, before: TaskId, after: TaskId) {
        let edge = self.edges.len() as u32;
        let next = replace(&mut self.tasks[before as usize].first_edge, edge);
        self.edges.push((after, next));
        self.tasks[after as usize].waiting_for += 1;
    }

    /// Runs every task as early as its predecessors and its links allow.
    pub fn run(self) -> Timeline {
        let ready =
            (0..self.tasks.len() as TaskId).filter(|&id| self.tasks[id as usize].waiting_for == 0);
        let mut run = Run {
            ready: ready.collect(),
            users: vec![SmallVec::new(); self.links],
            is_seen: vec![false; self.links],
            graph: self,
            ..Run::default()
        };
        run.release();
        while let Some((now, event)) = run.queue.pop() {
            match event.parts() {
                (Event::START, task) => run.start_flow(task, now),
                (slot, task) => run.end_flow(slot, task, now),
            }
            // Equal ranks start and end together, so rates are set once for each moment.
            if !run.changed.is_empty() && run.queue.soonest() != Some(now) {
                run.share(now);
            }
        }
        Timeline(run.graph.tasks)
    }
}

/// The end of a task's flow in some slot, or its start. One word is quick to compare.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Event(u64);

impl Event {
    /// In place of a slot. It sorts after all ends, so that back-to-back flows never meet.
    const START: u32 = u32::MAX;

    fn new(slot: u32, task: TaskId) -> Self {
        Self(u64::from(slot) << 32 | u64::from(task))
    }

    fn parts(&self) -> (u32, TaskId) {
        ((self.0 >> 32) as u32, self.0 as u32)
    }
}

#[derive(Debug, Clone, Copy)]
struct Flow {
    task: TaskId,
    route: u32,
    rate: f64,
    /// An end event for another time is stale.
    ends: Time,
    visited: bool,
}

#[derive(Default)]
struct Run {
    graph: Graph,
    queue: Queue<Event>,
    ready: Vec<TaskId>,
    flows: Vec<Flow>,
    free_slots: Vec<u32>,
    /// The flows on each link.
    users: Vec<SmallVec<[u32; 4]>>,
    /// Links whose users have changed since rates were set, and those that were looked at for that.
    changed: Vec<u32>,
    is_seen: Vec<bool>,
    affected: Vec<u32>,
    solver: FairShare,
}

impl Run {
    fn release(&mut self) {
        while let Some(id) = self.ready.pop() {
            let task = &self.graph.tasks[id as usize];
            match task.job.flow {
                Some(_) => self.queue.push(task.start, Event::new(Event::START, id)),
                None => self.finish(id, task.start),
            }
        }
    }

    fn finish(&mut self, id: TaskId, before_delay: Time) {
        let task = &mut self.graph.tasks[id as usize];
        task.end = before_delay + task.job.delay;
        let (end, mut edge) = (task.end, task.first_edge);
        while let Some(&(successor, next)) = self.graph.edges.get(edge as usize) {
            let after = &mut self.graph.tasks[successor as usize];
            if end >= after.start {
                (after.start, after.cause) = (end, id);
            }
            after.waiting_for -= 1;
            if after.waiting_for == 0 {
                self.ready.push(successor);
            }
            edge = next;
        }
    }

    fn start_flow(&mut self, task: TaskId, now: Time) {
        let Some((route, wire_s)) = self.graph.tasks[task as usize].job.flow else { return };
        let heaviest = self.graph.routes[route as usize]
            .iter()
            .fold(0.0, |most, demand| demand.weight.max(most));
        let ends = now + Time::from_secs(wire_s * heaviest);
        let flow = Flow { task, route, rate: 1.0 / heaviest, ends, visited: false };
        let slot = self.free_slots.pop().unwrap_or_else(|| {
            self.flows.push(flow);
            self.flows.len() as u32 - 1
        });
        self.flows[slot as usize] = flow;
        self.queue.push(flow.ends, Event::new(slot, task));
        for demand in &self.graph.routes[route as usize] {
            let users = &mut self.users[demand.resource as usize];
            self.changed.extend((!users.is_empty()).then_some(demand.resource));
            users.push(slot);
        }
    }

    fn end_flow(&mut self, slot: u32, task: TaskId, now: Time) {
        let flow = &mut self.flows[slot as usize];
        if flow.task != task || flow.ends != now {
            return;
        }
        flow.task = NONE;
        for demand in &self.graph.routes[flow.route as usize] {
            let users = &mut self.users[demand.resource as usize];
            users.retain(|user| *user != slot);
            self.changed.extend((!users.is_empty()).then_some(demand.resource));
        }
        self.free_slots.push(slot);
        self.finish(task, now);
        self.release();
    }

    /// Sets the rates of all flows that are tied to a changed link.
    fn share(&mut self, now: Time) {
        let Self { graph, flows, users, changed, is_seen, affected, solver, queue, .. } = self;
        affected.clear();
        let mut next = 0;
        while let Some(&link) = changed.get(next) {
            next += 1;
            if replace(&mut is_seen[link as usize], true) {
                continue;
            }
            for &slot in &users[link as usize] {
                if !replace(&mut flows[slot as usize].visited, true) {
                    affected.push(slot);
                    let route = &graph.routes[flows[slot as usize].route as usize];
                    changed.extend(route.iter().map(|demand| demand.resource));
                }
            }
        }
        changed.drain(..).for_each(|link| is_seen[link as usize] = false);
        let demands =
            |user: usize| &graph.routes[flows[affected[user] as usize].route as usize][..];
        for (&slot, &rate) in affected.iter().zip(solver.solve(affected.len(), demands)) {
            let flow = &mut flows[slot as usize];
            flow.visited = false;
            if rate != flow.rate {
                flow.ends = now + (flow.ends - now).scaled(flow.rate / rate);
                flow.rate = rate;
                queue.push(flow.ends, Event::new(slot, flow.task));
            }
        }
    }
}

/// When each task ran.
pub struct Timeline(Vec<Task>);

impl Timeline {
    pub fn start(&self, task: TaskId) -> Time {
        self.0[task as usize].start
    }

    pub fn end(&self, task: TaskId) -> Time {
        self.0[task as usize].end
    }

    pub fn duration(&self, task: TaskId) -> Time {
        self.end(task) - self.start(task)
    }

    /// The task that `task` waited for last, the one that this one waited for, and so on.
    pub fn causes(&self, task: TaskId) -> impl Iterator<Item = TaskId> {
        let cause =
            |task: &TaskId| Some(self.0[*task as usize].cause).filter(|&cause| cause != NONE);
        std::iter::successors(cause(&task), cause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_waits_for_its_last_predecessor() {
        let mut graph = Graph::default();
        let (short, long) = (graph.add(Job::fixed(1.0), []), graph.add(Job::fixed(3.0), []));
        let last = graph.add(Job::fixed(2.0), [long, short]);
        let timeline = graph.run();
        assert_eq!(timeline.end(last).secs(), 5.0);
        assert_eq!(timeline.causes(last).collect::<Vec<_>>(), [long]);
    }

    #[test]
    fn flows_share_a_link_only_while_both_run() {
        // The first runs alone for 1 s, shares for 2 s, and then needs 2 s more, plus its latency.
        let mut graph = Graph::default();
        let (long, short) = (
            graph.flow([(0, 4.0)].into_iter(), 4.0, 0.5),
            graph.flow([(0, 1.0)].into_iter(), 1.0, 0.0),
        );
        let wait = graph.add(Job::fixed(1.0), []);
        let (long, short) = (graph.add(long, []), graph.add(short, [wait]));
        let timeline = graph.run();
        assert_eq!((timeline.end(short).secs(), timeline.end(long).secs()), (3.0, 5.5));
    }

    #[test]
    fn a_flow_runs_at_the_pace_of_its_busiest_link() {
        let mut graph = Graph::default();
        let twice = graph.flow([(0, 1.0), (1, 1.5), (0, 1.0)].into_iter(), 1.0, 0.0);
        let other = graph.flow([(2, 1.0)].into_iter(), 1.0, 0.0);
        let (twice, other) = (graph.add(twice, []), graph.add(other, []));
        let timeline = graph.run();
        assert_eq!((timeline.end(twice).secs(), timeline.end(other).secs()), (2.0, 1.0));
    }
}

//! Replay of a trace against a reference that walks one step at a time.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::common::Folder;
use super::{forecast, trace};

/// All in seconds.
#[derive(Debug, Clone)]
struct Case {
    nodes: Vec<u32>,
    tick: u32,
    entry: u32,
    steps: u32,
    step: u32,
    segment: u32,
    save: u32,
    restart: u32,
    notice: Option<u32>,
    /// Steps between evaluations, and the time of each.
    evaluation: Option<(u32, u32)>,
}

const STARTUP: u32 = 77;
const HORIZON: u32 = 200_000;

impl Case {
    /// The time, the time held and the preemptions of a run that finishes.
    fn walk(&self) -> Option<(u32, u32, u32)> {
        let up = |time: u32| {
            self.nodes[((time + self.entry) / self.tick) as usize % self.nodes.len()] >= 2
        };
        let (mut now, mut saved, mut held, mut hits) = (0, 0, 0, 0);
        loop {
            let began = (now..HORIZON).find(|&time| up(time))?;
            let end = (began..2 * HORIZON).find(|&time| !up(time)).unwrap_or(2 * HORIZON);
            let warned = end.saturating_sub(self.notice.unwrap_or(0));
            let mut done = saved;
            now = began + if hits == 0 { STARTUP } else { self.restart };
            while now < warned {
                (now, done) = (now + self.step, done + 1);
                now += self
                    .evaluation
                    .filter(|(every, _)| done % every == 0)
                    .map_or(0, |(_, time)| time);
                let on_notice = self.notice.is_some() && now >= warned;
                if done == self.steps || done - saved == self.segment || on_notice {
                    now += self.save;
                    saved = if now <= end { done } else { saved };
                    if saved == self.steps {
                        return (now <= HORIZON).then_some((now, held + now - began, hits));
                    }
                }
            }
            (now, held, hits) = (end, held + end - began, hits + 1);
        }
    }
}

prop_compose! {
    fn case()(
        nodes in prop::collection::vec(prop_oneof![1 => 0..2_u32, 4 => 2..4_u32], 1..60),
        (tick, entry) in (20..300_u32, 0..30_000_u32),
        (steps, step, segment) in (1..400_u32, 1..30_u32, 1..25_u32),
        (save, restart) in (0..40_u32, 0..120_u32),
        notice in prop::option::of(0..150_u32),
        evaluation in prop::option::of((1..40_u32, 0..60_u32)),
    ) -> Case {
        Case { nodes, tick, entry, steps, step, segment, save, restart, notice, evaluation }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn replay_agrees_with_walking_each_step(case in case()) {
        let Case { tick, entry, steps, step, segment, save, restart, .. } = case;
        let folder = Folder::new();
        let path = trace(&folder, "trace.json", tick, &case.nodes);
        let mut keys = format!(
            "market.tier=spot market.capacity.trace={path} market.capacity.start={entry}s \
             workload.steps={steps} step.time={step}s checkpoint.interval={}s checkpoint.save={save}s \
             recovery.startup={STARTUP}s recovery.restart={restart}s goal.horizon={HORIZON}s",
            segment * step
        );
        if let Some(notice) = case.notice {
            keys += &format!(" checkpoint.on_notice=true market.notice={notice}s");
        }
        if let Some((every, time)) = case.evaluation {
            keys += &format!(" evaluation.every={}s evaluation.time={time}s", every * step);
        }
        let trial = forecast(1, &keys).trials.remove(0);
        let held = (trial.cost_usd() / 20.0 * 3600.0).round() as u32;
        let found = trial.finished.then(|| (trial.wall_clock().secs() as u32, held, trial.preemptions));
        prop_assert_eq!(found, case.walk());
    }
}

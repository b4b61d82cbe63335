//! The layout search: best first, by ever tighter lower bounds, so it finds what trying all would.

use rustc_hash::FxHashMap;

use super::blocks::Blocks;
use super::bounds::{kernels_s, layers_s, least_share};
use super::layout::{Layout, LayoutRequest};
use super::memo::Memo;
use super::memory::Memory;
use super::ranks::Folding;
use super::sieve::Sieve;
use super::space::candidates;
use super::{Step, Training};
use crate::error::Result;
use crate::queue::Queue;
use crate::units::Time;

/// Integer time rounds each task, so a bound may lie this share above the simulated step.
const ROUNDING: f64 = 1e-6;

/// The fastest `count` layouts that fit, fastest first. If none fits, the one that is nearest.
pub fn search(training: &Training, request: &LayoutRequest, count: usize) -> Result<Vec<Step>> {
    let mut sieve = Sieve::default();
    let fitting = |layout: Layout| Some((layout, sieve.pass(training, &layout)?));
    let layouts: Vec<_> = candidates(training, request)?.into_iter().filter_map(fitting).collect();
    let (mut queue, mut memo) = (Queue::default(), Memo::default());
    let key = |seconds: f64| Time::from_secs(seconds * (1.0 - ROUNDING));
    for (index, (layout, expansion)) in layouts.iter().enumerate() {
        queue.push(key(kernels_s(expansion) * least_share(layout)), (Known::Compute, index));
    }
    let (mut simulated, mut fastest) = (FxHashMap::default(), Vec::new());
    while let Some((at, (known, index))) = queue.pop().filter(|_| fastest.len() < count) {
        let (layout, expansion) = &layouts[index];
        let blocks = |memo| Blocks::new(training, layout, expansion, Folding::EqualRanks, memo);
        match known {
            Known::Compute => {
                let layers_s = layers_s(training, layout, expansion, &mut memo);
                let bound = layers_s.map_or(at, |seconds| key(seconds * least_share(layout)));
                queue.push(bound, (Known::Layers, index));
            }
            Known::Layers => {
                let blocks = blocks(&mut memo);
                let bound =
                    blocks.lower_bound_s(layout.micro_batches).max(blocks.traffic_bound_s());
                queue.push(key(bound), (Known::Blocks, index));
            }
            Known::Blocks => {
                let step = blocks(&mut memo).step(Memory::of(training, layout, expansion));
                queue.push(Time::from_secs(step.seconds()), (Known::Step, index));
                simulated.insert(index, step);
            }
            Known::Step => fastest.extend(simulated.remove(&index)),
        }
    }
    if fastest.is_empty() {
        let steps =
            sieve.nearest.iter().map(|layout| training.simulate(layout, Folding::EqualRanks));
        fastest.extend(steps.min_by(|a, b| a.seconds().total_cmp(&b.seconds())));
    }
    Ok(fastest)
}

/// How well a layout's time is known.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Known {
    Compute,
    Layers,
    Blocks,
    Step,
}

//! The layout search: best first, by ever tighter lower bounds, so it finds what trying all would.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::blocks::Blocks;
use super::bounds::{layers_s, least_share};
use super::expansion::Expansion;
use super::layout::{Layout, LayoutRequest, Recompute};
use super::memo::Memo;
use super::memory::Memory;
use super::ranks::Folding;
use super::space::candidates;
use super::{Step, Training};
use crate::error::Result;
use crate::queue::Queue;
use crate::units::Time;
use crate::workload::Split;

/// Integer time rounds each task, so a bound may lie this share above the simulated step.
const ROUNDING: f64 = 1e-6;
/// Where nothing fits, so many of the equally near layouts are timed.
const MOST_TIES: usize = 8;

/// The fastest `count` layouts that fit, fastest first. If none fits, the one that is nearest.
pub fn search(training: &Training, request: &LayoutRequest, count: usize) -> Result<Vec<Step>> {
    let layouts = candidates(training, request)?;
    let mut expansions = Expansions::default();
    let (mut queue, mut memo) = (Queue::default(), Memo::default());
    let key = |seconds: f64| Time::from_secs(seconds * (1.0 - ROUNDING));
    for (index, layout) in layouts.iter().enumerate() {
        queue.push(
            key(expansions.get(training, layout).1 * least_share(layout)),
            (Known::Compute, index),
        );
    }
    let (mut simulated, mut fastest) = (FxHashMap::default(), Vec::new());
    // How full the emptiest of those is that do not fit, and all that are as full.
    let (mut fullness, mut nearest) = (f64::INFINITY, Vec::new());
    while let Some((at, (known, index))) = queue.pop().filter(|_| fastest.len() < count) {
        let layout = &layouts[index];
        let expansion = expansions.get(training, layout).0;
        let blocks = |memo| Blocks::new(training, layout, &expansion, Folding::EqualRanks, memo);
        let memory = || Memory::of(training, layout, &expansion);
        match known {
            Known::Compute => match memory() {
                memory if memory.fits() => {
                    let layers_s = layers_s(training, layout, &expansion, &mut memo);
                    let bound = layers_s.map_or(at, |it| key(it * least_share(layout)));
                    queue.push(bound, (Known::Layers, index));
                }
                memory if memory.fullness() < fullness => {
                    (fullness, nearest) = (memory.fullness(), vec![layout])
                }
                memory if memory.fullness() == fullness && nearest.len() < MOST_TIES => {
                    nearest.push(layout)
                }
                _ => {}
            },
            Known::Layers => {
                let blocks = blocks(&mut memo);
                let bound =
                    blocks.lower_bound_s(layout.micro_batches).max(blocks.traffic_bound_s());
                queue.push(key(bound), (Known::Blocks, index));
            }
            Known::Blocks => {
                let step = blocks(&mut memo).step(memory());
                queue.push(Time::from_secs(step.seconds()), (Known::Step, index));
                simulated.insert(index, step);
            }
            Known::Step => fastest.extend(simulated.remove(&index)),
        }
    }
    if fastest.is_empty() {
        let steps = nearest.iter().map(|layout| training.simulate(layout, Folding::EqualRanks));
        fastest.extend(steps.min_by(|a, b| a.seconds().total_cmp(&b.seconds())));
    }
    Ok(fastest)
}

/// Whether any layout fits, without timing one.
pub(super) fn any_fits(training: &Training, request: &LayoutRequest) -> bool {
    let mut expansions = Expansions::default();
    let mut fits =
        |layout: &Layout| Memory::of(training, layout, &expansions.get(training, layout).0).fits();
    candidates(training, request).is_ok_and(|layouts| layouts.iter().rev().any(&mut fits))
}

/// How well a layout's time is known.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Known {
    Compute,
    Layers,
    Blocks,
    Step,
}

/// Each expansion, with the seconds of kernels that one micro-batch takes through the whole model.
#[derive(Default)]
struct Expansions(FxHashMap<(Split, Recompute), (Rc<Expansion>, f64)>);

impl Expansions {
    fn get(&mut self, training: &Training, layout: &Layout) -> (Rc<Expansion>, f64) {
        let entry = self.0.entry((layout.split(), layout.recompute)).or_insert_with(|| {
            let expansion = Expansion::new(training, layout);
            let quickest = |layer: usize| {
                let parts = expansion
                    .programs
                    .iter()
                    .map(|part| part[layer].values().map(|pass| pass.seconds()).sum());
                parts.fold(f64::INFINITY, f64::min)
            };
            let each: Vec<f64> = (0..expansion.sizes.len()).map(quickest).collect();
            let seconds = expansion.order.iter().map(|&layer| each[layer]).sum();
            (Rc::new(expansion), seconds)
        });
        entry.clone()
    }
}

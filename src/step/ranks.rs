//! Where each rank's groups sit, and which ranks are so alike that one can stand for the rest.

use std::ops::Range;

use enum_map::{EnumMap, enum_map};
use rustc_hash::FxHashMap;

use super::Training;
use super::layout::Layout;
use crate::hardware::Conditions;
use crate::network::{Fabric, Group, Link, Placement, Transfer};
use crate::workload::Axis;

/// Where stages do not line up with shared links, the replicas at their ends get out of step, and
/// that spreads inwards from stage to stage. So every rank of a small cluster is simulated, and a
/// rank of each of up to so many cells. Beyond that, those in the middle are taken to stay in step.
const SMALL_CLUSTER: u32 = 96;
const FEW_CELLS: u32 = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Folding {
    /// One rank for each class of equal ranks.
    EqualRanks,
    /// The slow reference.
    EveryRank,
}

/// A data-parallel group, as the ranks that shard one copy and the copies that they replicate.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct DataGroup {
    pub all: Placement,
    pub shards: Placement,
    pub copies: Placement,
}

/// Everything that a layer's time depends on, beside the layer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Context {
    pub conditions: Conditions,
    pub axes: EnumMap<Axis, Placement>,
    pub dense: DataGroup,
    pub expert: DataGroup,
}

/// The same place in every stage. Its rank stands for `ranks` ranks.
#[derive(Debug, Clone)]
pub struct Column {
    pub offset: u32,
    pub ranks: u32,
    /// The offsets among which those ranks are evenly spread.
    pub span: Range<u32>,
    /// Columns of a team pass through each layer together.
    pub team: usize,
    /// Columns of a data-parallel group reduce their gradients together.
    pub data_group: usize,
}

/// A link in the simulation: one that columns may share, by its number, or one of a rank's own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Wire {
    Shared(Link, u32),
    Own(Link, u32),
}

pub struct Ranks<'a> {
    training: &'a Training,
    layout: Layout,
    pub columns: Vec<Column>,
    /// The offset of each team's first rank.
    pub teams: Vec<u32>,
    pub data_groups: usize,
    /// The one context of a folded job whose stages and replicas are all alike.
    common: Option<Context>,
}

impl<'a> Ranks<'a> {
    fn empty(training: &'a Training, layout: &Layout) -> Self {
        let (columns, teams) = (Vec::new(), Vec::new());
        Self { training, layout: *layout, columns, teams, data_groups: 1, common: None }
    }

    /// The ranks of a job whose stages and replicas are all alike, with their one context.
    pub fn regular(training: &'a Training, layout: &Layout) -> Option<(Self, Context)> {
        let ranks = Self::empty(training, layout)
            .is_regular()
            .then(|| Self::new(training, layout, Folding::EqualRanks))?;
        ranks.common.map(|context| (ranks, context))
    }

    pub fn new(training: &'a Training, layout: &Layout, folding: Folding) -> Self {
        let mut ranks = Self::empty(training, layout);
        let classes = (folding == Folding::EqualRanks).then(|| ranks.distinct_replicas()).flatten();
        let places = classes.unwrap_or_else(|| {
            ranks.data_groups = layout.tp as usize;
            (0..layout.stage_ranks()).map(|offset| (offset, 1, offset..offset + 1)).collect()
        });
        for (offset, count, span) in places {
            let team = offset - offset % ranks.team_size();
            if ranks.teams.last() != Some(&team) {
                ranks.teams.push(team);
            }
            let (team, data_group) = (ranks.teams.len() - 1, offset as usize % ranks.data_groups);
            ranks.columns.push(Column { offset, ranks: count, span, team, data_group });
        }
        ranks.common =
            (folding == Folding::EqualRanks && ranks.is_regular()).then(|| ranks.context(0, 0));
        ranks
    }

    /// Sharded layers and experts tie a whole stage together; otherwise only a cell is.
    fn team_size(&self) -> u32 {
        let layout = &self.layout;
        if layout.layerwise_zero() >= 2 || layout.ep > 1 {
            layout.stage_ranks()
        } else {
            layout.cell()
        }
    }

    /// Whether the GPUs are equal, and cells and stages line up with every unit of the machine.
    fn is_regular(&self) -> bool {
        self.training.cluster.is_uniform() && self.period() == 1
    }

    /// After this many replicas, placements repeat. It is 1 only if all stages are alike too.
    fn period(&self) -> u32 {
        let (cell, stage) = (self.layout.cell(), self.layout.stage_ranks());
        let units =
            self.training.fabric.unit_sizes().filter(|&unit| unit < self.training.cluster.gpus());
        let misfits = units.filter(|&unit| !(nests(unit, cell) && nests(unit, stage)));
        misfits.fold(1, |period, unit| {
            if nests(period, unit) { period.max(unit) } else { period.saturating_mul(unit) }
        })
    }

    /// The first rank, the size and the span of each class of replicas that meet the same hardware.
    /// None where replicas are out of step on shared links, and few enough to simulate them all.
    fn distinct_replicas(&self) -> Option<Vec<(u32, u32, Range<u32>)>> {
        let (layout, cluster, cell) = (&self.layout, &self.training.cluster, self.layout.cell());
        if self.is_regular() {
            return Some(vec![(0, layout.stage_ranks(), 0..layout.stage_ranks())]);
        }
        let shares_links = self.training.fabric.shared_link_sizes().next().is_some();
        if shares_links && cluster.gpus() <= SMALL_CLUSTER {
            return None;
        }
        let straddles = |served| layout.pp > 1 && !nests(served, layout.stage_ranks());
        let one_by_one = self.training.fabric.shared_link_sizes().any(straddles)
            && layout.dp * layout.pp <= FEW_CELLS;
        // Between two changes of hardware, one period of replicas shows all that there is.
        let changes = cluster.changes().map(|rank| rank % layout.stage_ranks() / cell);
        let mut edges: Vec<_> = (changes.flat_map(|replica| [replica, replica + 1]))
            .chain(self.link_edges().flat_map(|offset| [offset / cell, offset.div_ceil(cell)]))
            .chain((0..layout.dp).filter(|_| one_by_one))
            .chain([0, layout.dp])
            .collect();
        edges.sort_unstable();
        let period = self.period();
        let (mut classes, mut known) = (Vec::new(), FxHashMap::default());
        for edge in edges.windows(2) {
            // Replicas that look alike may still have other neighbours on their links.
            if shares_links {
                known.clear();
            }
            let span = edge[0] * cell..edge[1] * cell;
            for replica in edge[0]..edge[1].min(edge[0].saturating_add(period)) {
                let class = *known.entry(self.signature(replica * cell)).or_insert(classes.len());
                classes.resize(classes.len().max(class + 1), (replica * cell, 0, span.clone()));
                classes[class].1 += cell * (edge[1] - replica).div_ceil(period);
            }
        }
        Some(classes)
    }

    /// The offsets at which a link begins or ends that two stages share.
    fn link_edges(&self) -> impl Iterator<Item = u32> {
        let stage_ranks = self.layout.stage_ranks();
        let around = move |(first, served): (u32, u32)| {
            [first - first % served, first.next_multiple_of(served)].map(|rank| rank % stage_ranks)
        };
        let firsts = (1..=self.layout.pp).map(move |stage| stage * stage_ranks);
        let sizes = || self.training.fabric.shared_link_sizes();
        firsts.flat_map(move |first| sizes().map(move |served| (first, served))).flat_map(around)
    }

    /// The links of one kind that a column loads in a stage, each with the share of it that the
    /// column's ranks make up. A run of links that it loads alike counts as one.
    pub fn loads(
        &self,
        stage: u32,
        column: &Column,
        link: Link,
    ) -> impl Iterator<Item = (Wire, f64)> {
        let served = self.training.fabric.served(link);
        let [first, end] = [column.span.start, column.span.end].map(|at| self.rank(stage, at));
        let density = f64::from(column.ranks) / f64::from(end - first);
        let whole_from = first.next_multiple_of(served).min(end);
        let whole_to = (end - end % served).max(whole_from);
        let parts = [first..whole_from, whole_from..whole_to, whole_to..end];
        let shared = parts.into_iter().filter(move |part| served > 1 && !part.is_empty());
        let shared = shared.map(move |part| {
            let share = f64::from(served.min(part.end - part.start)) / f64::from(served);
            (Wire::Shared(link, part.start / served), density * share)
        });
        // However idle the rest of such a run is, a rank has only its own link.
        let own = (Wire::Own(link, self.rank(stage, column.offset)), self.cell_share(link));
        shared.chain((served == 1 || density < 1.0).then_some(own))
    }

    /// The least share of a link that the ranks of one cell make up.
    fn cell_share(&self, link: Link) -> f64 {
        let (served, cell) = (self.training.fabric.served(link), self.layout.cell());
        f64::from(if nests(served, cell) { served.min(cell) } else { 1 }) / f64::from(served)
    }

    /// What the cell at `offset` meets in each stage.
    fn signature(&self, offset: u32) -> Vec<(Conditions, [Placement; 3])> {
        let (Layout { tp, cp, pp, .. }, cell) = (self.layout, self.layout.cell());
        let in_stage = |stage| {
            let first = self.rank(stage, offset);
            let onward = self.send_placement(stage, (stage + 1) % pp, offset);
            let placements =
                [self.placed(first, cell, 1, tp), self.placed(first, cell, tp, cp), onward];
            (self.training.cluster.conditions(first..first + cell), placements)
        };
        (0..pp).map(in_stage).collect()
    }

    pub fn rank(&self, stage: u32, offset: u32) -> u32 {
        stage * self.layout.stage_ranks() + offset
    }

    pub fn context(&self, stage: u32, team: usize) -> Context {
        if let Some(common) = self.common {
            return common;
        }
        let (layout, size) = (&self.layout, self.team_size());
        let (first, stage_first) = (self.rank(stage, self.teams[team]), self.rank(stage, 0));
        let in_team = |stride, members| self.placed(first, size, stride, members);
        let data_group = |stride: u32, (all, shards): (u32, u32)| {
            let in_stage =
                |stride, members| self.placed(stage_first, layout.stage_ranks(), stride, members);
            DataGroup {
                all: in_stage(stride, all),
                shards: in_stage(stride, shards),
                copies: in_stage(stride * shards, all / shards),
            }
        };
        Context {
            conditions: self.training.cluster.conditions(first..first + size),
            axes: enum_map! {
                Axis::Tensor => in_team(1, layout.tp),
                Axis::Context => in_team(layout.tp, layout.cp),
                Axis::Expert => in_team(layout.expert_tp, layout.ep),
                Axis::ExpertTensor => in_team(1, layout.expert_tp),
            },
            dense: data_group(layout.tp, (layout.dp * layout.cp, layout.shard_group)),
            expert: data_group(layout.expert_tp * layout.ep, layout.expert_replicas()),
        }
    }

    /// The worst placed of the groups that tile `count` ranks. They wait for each other.
    fn placed(&self, first: u32, count: u32, stride: u32, size: u32) -> Placement {
        let fabric = &self.training.fabric;
        let place = |first| fabric.place(Group { first, stride, size });
        if size == 1 {
            return place(first);
        }
        // Placements repeat with the domain, so the groups that start in one stretch of it suffice.
        let tile = stride * size;
        let tiles = if fabric.domain().is_multiple_of(tile) && first.is_multiple_of(tile) {
            1
        } else {
            fabric.domain()
        };
        let starts = (0..(count / tile).min(tiles)).map(|index| first + index * tile);
        starts
            .flat_map(|start| [start, start + stride - 1])
            .map(place)
            .fold(place(first), Placement::worst)
    }

    /// The worst placed pair between the cell at `offset` and its like in another stage.
    pub fn send_placement(&self, from: u32, to: u32, offset: u32) -> Placement {
        let cell = self.layout.cell();
        let first = offset - offset % cell;
        let pair = |offset| match from == to {
            true => Group { first: offset, stride: 1, size: 1 },
            false => Group::pair(self.rank(from, offset), self.rank(to, offset)),
        };
        let fabric = &self.training.fabric;
        fabric.place(pair(first)).worst(fabric.place(pair(first + cell - 1)))
    }

    /// A transfer's time if it shares its links only with the ranks of its own cell.
    pub fn least_seconds(&self, transfer: &Transfer) -> f64 {
        let alone = |(link, busy): (_, &f64)| busy * self.cell_share(link);
        transfer.latency_s + transfer.busy_s.iter().map(alone).fold(0.0, f64::max)
    }

    /// The fabric as traffic sees it that touches the cell at `offset` in `stage`.
    pub fn fabric_at(&self, stage: u32, offset: u32) -> &'a Fabric {
        let first = self.rank(stage, offset - offset % self.layout.cell());
        self.fabric(self.training.cluster.conditions(first..first + 1))
    }

    pub fn fabric(&self, conditions: Conditions) -> &'a Fabric {
        if conditions.degraded { &self.training.degraded_fabric } else { &self.training.fabric }
    }
}

fn nests(a: u32, b: u32) -> bool {
    a.is_multiple_of(b) || b.is_multiple_of(a)
}

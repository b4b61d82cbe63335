//! The links that a column's traffic loads.

use super::{Column, Ranks, nests};
use crate::network::{Link, Transfer};

/// A link in the simulation: one that columns may share, by its number, or one of a rank's own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Wire {
    Shared(Link, u32),
    Own(Link, u32),
}

impl Ranks<'_> {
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

    /// A transfer's time if it shares its links only with the ranks of its own cell.
    pub fn least_seconds(&self, transfer: &Transfer) -> f64 {
        let alone = |(link, busy): (_, &f64)| busy * self.cell_share(link);
        transfer.latency_s + transfer.busy_s.iter().map(alone).fold(0.0, f64::max)
    }
}

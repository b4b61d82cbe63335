//! A recorded history of spot availability, in SkyPilot's format.

use std::path::Path;

use serde::Deserialize;

use crate::error::{Error, Result, within};
use crate::files::Document;
use crate::units::Time;

/// The nodes that were available throughout each tick.
#[derive(Debug, Clone, PartialEq)]
pub struct Trace {
    pub tick: Time,
    pub nodes: Vec<u32>,
}

#[derive(Deserialize)]
pub(super) struct Metadata {
    pub gap_seconds: f64,
}

impl Trace {
    pub fn read(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct File {
            metadata: Metadata,
            data: Vec<u32>,
        }
        let document = Document::read(path)?;
        let file: File = document.parse()?;
        let gap = within("metadata.gap_seconds", file.metadata.gap_seconds, 0.001..=1e7);
        if file.data.is_empty() {
            return Err(Error::new("has no ticks")
                .remedy("list node counts under `data`")
                .at(&document.name));
        }
        Ok(Self {
            tick: Time::from_secs(gap.map_err(|error| document.locate(error))?),
            nodes: file.data,
        })
    }

    pub fn length(&self) -> Time {
        self.tick * self.nodes.len() as i64
    }

    /// The stretches in which at least `nodes` were available. The last may run on into the first.
    pub fn spells(&self, nodes: u32) -> Vec<(Time, Time)> {
        let (mut spells, mut now) = (Vec::new(), Time::ZERO);
        for run in self.nodes.chunk_by(|a, b| (*a >= nodes) == (*b >= nodes)) {
            let end = now + self.tick * run.len() as i64;
            spells.extend((run[0] >= nodes).then_some((now, end)));
            now = end;
        }
        match spells[..] {
            [(Time::ZERO, end)] if end == now => spells[0].1 = Time::NEVER,
            [(Time::ZERO, first_end), .., (_, last_end)] if last_end == now => {
                spells.remove(0);
                spells.last_mut().into_iter().for_each(|last| last.1 += first_end);
            }
            _ => {}
        }
        spells
    }
}

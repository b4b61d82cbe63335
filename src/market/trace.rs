//! A recorded history of spot availability, in SkyPilot's format.

use std::sync::Arc;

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
    pub fn parse(document: &Document) -> Result<Self> {
        #[derive(Deserialize)]
        struct File {
            metadata: Metadata,
            data: Vec<u32>,
        }
        let file: File = document.parse()?;
        let gap = within("metadata.gap_seconds", file.metadata.gap_seconds, 0.001..=1e7);
        if file.data.is_empty() {
            return Err(Error::new("has no ticks")
                .remedy("list node counts under `data`")
                .at(&document.name));
        }
        let tick = Time::from_secs(gap.map_err(|error| document.locate(error))?);
        let trace = Self { tick, nodes: file.data };
        within("its length", trace.length(), Time::ZERO..=Time::from_hours(1e6))
            .map_err(|error| error.at(&document.name))?;
        Ok(trace)
    }

    pub fn length(&self) -> Time {
        self.tick * self.nodes.len() as i64
    }

    /// Each run of equal counts with its end. Counts above `most` are `most`, and below `least` none.
    pub fn levels(&self, least: u32, most: u32) -> Arc<[(u32, Time)]> {
        let level = |&nodes: &u32| if nodes < least { 0 } else { nodes.min(most) };
        let mut end = Time::ZERO;
        let with_end = |ticks: &[u32]| {
            end += self.tick * ticks.len() as i64;
            (level(&ticks[0]), end)
        };
        self.nodes.chunk_by(|a, b| level(a) == level(b)).map(with_end).collect()
    }
}

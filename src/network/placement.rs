//! Where a group of ranks sits in the machine.

use enum_map::{Enum, EnumMap};

/// The units that ranks are packed into. Each is a run of consecutive ranks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Enum)]
pub enum Tier {
    /// GPUs joined by NVLink.
    Island,
    /// GPUs behind one PCIe switch.
    Switch,
    Socket,
    /// GPUs that reach each other without a NIC: a node, or an island that spans nodes.
    Domain,
    /// GPUs that reach each other without the spine.
    Leaf,
}

/// Ranks in a unit of each tier.
pub type Spans = EnumMap<Tier, u32>;

/// The ranks `first`, `first + stride`, and so on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Group {
    pub first: u32,
    pub stride: u32,
    pub size: u32,
}

/// All that a collective's time depends on about its group. Equal placements take equal times.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Placement {
    pub size: u32,
    /// Members in a typical unit of each tier.
    pub(super) within: EnumMap<Tier, u32>,
    /// Members in the emptiest domain, whose NICs limit a ring.
    pub(super) fewest_in_domain: u32,
}

impl Group {
    pub fn pair(a: u32, b: u32) -> Self {
        Self { first: a.min(b), stride: a.abs_diff(b), size: 2 }
    }

    fn last(self) -> u32 {
        self.first + self.stride * (self.size - 1)
    }

    fn units(self, span: u32) -> u32 {
        (self.last() / span - self.first / span + 1).min(self.size)
    }

    fn fewest(self, span: u32) -> u32 {
        let in_first = (span - self.first % span).div_ceil(self.stride);
        let in_last = self.last() % span / self.stride + 1;
        match self.units(span) {
            1 => self.size,
            2 => in_first.min(in_last),
            _ => in_first.min(in_last).min((span / self.stride).max(1)),
        }
    }

    pub(super) fn place(self, spans: &Spans) -> Placement {
        Placement {
            size: self.size,
            within: spans.map(|_, span| self.size.div_ceil(self.units(span))),
            fewest_in_domain: self.fewest(spans[Tier::Domain]),
        }
    }
}

impl Placement {
    /// The worse of two placements of equal size, tier by tier.
    #[must_use]
    pub fn worst(self, other: Self) -> Self {
        Self {
            size: self.size,
            within: self.within.map(|tier, members| members.min(other.within[tier])),
            fewest_in_domain: self.fewest_in_domain.min(other.fewest_in_domain),
        }
    }

    /// The nodes, or NVLink domains, that it spans.
    pub fn domains(&self) -> u32 {
        self.size.div_ceil(self.within[Tier::Domain])
    }

    /// Whether the members reach each other by NVLink alone.
    pub fn is_on_nvlink(&self) -> bool {
        self.within[Tier::Island] == self.size
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_agree_with_listing_the_members() {
        for (first, stride, size) in (0..20).flat_map(|first| {
            (1..12).flat_map(move |stride| (1..12).map(move |size| (first, stride, size)))
        }) {
            let group = Group { first, stride, size };
            let nodes: Vec<u32> = (0..size).map(|member| (first + member * stride) / 8).collect();
            let counts: Vec<u32> = nodes.chunk_by(|a, b| a == b).map(|n| n.len() as u32).collect();
            assert_eq!(group.units(8), counts.len() as u32, "{group:?}");
            if 8 % stride == 0 {
                assert_eq!(Some(group.fewest(8)), counts.into_iter().min(), "{group:?}");
            }
        }
    }
}

//! The link graph of a cluster. It is regular, so it is described and never built.

use enum_map::{Enum, EnumMap, enum_map};

use super::placement::{Group, Placement, Spans, Tier};
use crate::constants::{Constant, Values};
use crate::hardware::{Cluster, DegradedLink, NvlinkKind, Part};

/// The kinds of link. Each link serves a run of consecutive ranks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Enum)]
pub enum Link {
    Nvlink,
    Pcie,
    /// From a PCIe switch to the host.
    Uplink,
    /// Between the sockets of a node.
    Socket,
    Nic,
    /// From a leaf switch to the spine.
    Spine,
}

/// One rank's part in a collective.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Transfer {
    pub latency_s: f64,
    /// The seconds that each link needs when every rank that it serves does the same.
    pub busy_s: EnumMap<Link, f64>,
}

impl Transfer {
    /// The time with no other traffic.
    pub fn seconds(&self) -> f64 {
        self.latency_s + self.wire_s()
    }

    pub fn wire_s(&self) -> f64 {
        self.busy_s.values().fold(0.0, |most, &busy| busy.max(most))
    }

    #[must_use]
    pub fn scaled(self, factor: f64) -> Self {
        Self { latency_s: self.latency_s * factor, busy_s: self.busy_s.map(|_, s| s * factor) }
    }
}

impl std::ops::Add for Transfer {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let busy_s = self.busy_s.map(|link, busy| busy + other.busy_s[link]);
        Self { latency_s: self.latency_s + other.latency_s, busy_s }
    }
}

#[derive(Debug, Clone)]
pub struct Fabric {
    pub(super) values: Values,
    pub(super) spans: Spans,
    pub(super) nvlink: Option<NvlinkKind>,
    pub(super) in_switch_reduction: bool,
    pub(super) rails: bool,
    pub(super) gpus_per_node: u32,
    /// Ranks that one link of each kind serves.
    served: EnumMap<Link, u32>,
    /// A rank's share of each link, in bytes a second.
    rates: EnumMap<Link, f64>,
}

impl Fabric {
    pub fn new(cluster: &Cluster, values: &Values) -> Self {
        let (topology, gpus) = (cluster.topology(), cluster.gpus());
        let (network, node) = (&topology.network, topology.gpus_per_node);
        let island = topology.nvlink.as_ref().map_or(1, |n| island_in_use(n.gpus, node, gpus));
        let domain = island.max(node);
        // Where NVLink joins the whole node, the PCIe tree carries nothing between GPUs.
        let pcie_span = |span: u32| if island < node { span.min(node) } else { domain };
        let blocking = network.oversubscription > 1.0;
        let leaf = if blocking { (network.nodes_per_leaf * node).max(domain) } else { gpus };
        let spans = enum_map! {
            Tier::Island => island,
            Tier::Switch => pcie_span(topology.pcie.gpus_per_switch),
            Tier::Socket => pcie_span(topology.pcie.gpus_per_socket),
            Tier::Domain => domain,
            Tier::Leaf => leaf,
        };
        let served = enum_map! {
            Link::Uplink if island < node => spans[Tier::Switch],
            Link::Socket if island < node => spans[Tier::Socket],
            Link::Nic => node.div_ceil(network.nics_per_node),
            Link::Spine if blocking => leaf,
            _ => 1,
        }
        .map(|_, ranks: u32| ranks.min(gpus));
        let slowest = |link| {
            let rates = cluster.parts.iter().map(|part| rate(part, link, served[link], values));
            rates.fold(f64::INFINITY, f64::min)
        };
        Self {
            values: *values,
            spans,
            nvlink: topology.nvlink.as_ref().map(|nvlink| nvlink.kind),
            in_switch_reduction: topology.nvlink.as_ref().is_some_and(|n| n.in_switch_reduction),
            rails: network.rails,
            gpus_per_node: node,
            served,
            rates: EnumMap::from_fn(slowest),
        }
    }

    /// The fabric as a group sees it when one of its nodes is degraded.
    #[must_use]
    pub fn degraded(&self, cluster: &Cluster) -> Self {
        let affected: &[Link] = match cluster.degraded_link {
            DegradedLink::Network => &[Link::Nic],
            DegradedLink::Local => &[Link::Nvlink, Link::Pcie],
        };
        let mut fabric = self.clone();
        affected.iter().for_each(|&link| fabric.rates[link] *= cluster.degraded_link_speed);
        fabric
    }

    pub fn place(&self, group: Group) -> Placement {
        group.place(&self.spans)
    }

    /// Ranks that one link of this kind serves.
    pub fn served(&self, link: Link) -> u32 {
        self.served[link]
    }

    /// How many ranks each kind of link serves that serves several.
    pub fn shared_link_sizes(&self) -> impl Iterator<Item = u32> {
        self.served.into_values().filter(|&ranks| ranks > 1)
    }

    /// The sizes of all units that ranks are packed into.
    pub fn unit_sizes(&self) -> impl Iterator<Item = u32> {
        self.spans.into_values().chain(self.served.into_values())
    }

    /// Ranks that reach each other without a NIC.
    pub fn domain(&self) -> u32 {
        self.spans[Tier::Domain]
    }

    /// A copy between a GPU and its host.
    pub fn host_copy(&self, bytes: f64) -> Transfer {
        let on_path = |link| matches!(link, Link::Pcie | Link::Uplink);
        let loads = EnumMap::from_fn(|link| if on_path(link) { bytes } else { 0.0 });
        Transfer { latency_s: 0.0, busy_s: self.busy_s(loads) }
    }

    pub(super) fn busy_s(&self, bytes: EnumMap<Link, f64>) -> EnumMap<Link, f64> {
        bytes.map(|link, bytes| if bytes > 0.0 { bytes / self.rates[link] } else { 0.0 })
    }
}

/// A job on several racks takes an equal part of each, such as 64 of 72, so that groups line up.
fn island_in_use(island: u32, node: u32, gpus: u32) -> u32 {
    let whole_nodes = (island / 2 + 1..=island).rev().filter(|size| size.is_multiple_of(node));
    whole_nodes
        .into_iter()
        .find(|&size| gpus.is_multiple_of(size) && gpus > island)
        .unwrap_or(island)
}

fn rate(part: &Part, link: Link, served: u32, values: &Values) -> f64 {
    let (topology, gpu) = (&part.topology, &part.gpu);
    let older = topology.pcie.generation.map_or(0, |host| gpu.pcie_generation.saturating_sub(host));
    let pcie = gpu.pcie_bytes_per_s() / f64::from(1 << older) * values[Constant::PcieEfficiency];
    let nic = topology.network.gbps_per_node.0 * 1e9 / 8.0 / f64::from(topology.gpus_per_node)
        * values[Constant::NetworkEfficiency].min(1.0);
    match link {
        Link::Nvlink => topology.nvlink.as_ref().map_or(pcie, |nvlink| {
            nvlink.gb_per_s.unwrap_or(gpu.nvlink_gb_per_s)
                * 1e9
                * values[Constant::NvlinkEfficiency]
        }),
        Link::Pcie => pcie,
        Link::Uplink => pcie / f64::from(served),
        Link::Socket => pcie * values[Constant::SocketBandwidth] / f64::from(served),
        Link::Nic => nic,
        Link::Spine => nic / topology.network.oversubscription,
    }
}

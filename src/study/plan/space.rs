//! What there is to choose from: who sells which GPUs, on which terms and in which sizes.

use serde_json::Value;

use super::PlanOptions;
use crate::catalog;
use crate::error::{Error, Result, within};
use crate::hardware::{Cluster, MAX_GPUS, Topology};
use crate::market::{Provider, Tier};
use crate::names;
use crate::scenario::keys::{GPU_PRICE, NODE_PRICE};
use crate::scenario::{Draft, Scenario};
use crate::step::Offload;
use crate::study::Comparison;

/// The largest cluster that is tried, unless a larger one is asked for.
const USUAL_MAX_GPUS: u32 = 1 << 17;
/// With one of these or a topology file, the user vouches for more than the offer states.
const VOUCHING_KEYS: [&str; 3] =
    ["market.max_nodes", "cluster.network", "cluster.network_gbps_per_node"];

/// One kind of node from one provider on one tier.
#[derive(Debug, Clone)]
pub(super) struct Line {
    draft: Draft,
    pub tier: Tier,
    /// The GPU counts to choose from, rising. They are four to a doubling.
    pub sizes: Vec<u32>,
    /// Those that are surveyed first: the doublings, and the ends.
    pub rungs: Vec<u32>,
    /// GPU-hours of the whole job at the GPU's peak rate, which no layout can beat.
    pub least_gpu_hours: f64,
    /// Fewer GPUs cannot hold the training state.
    pub fewest_gpus: u32,
}

/// One thing to rent, and one way to run on it.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Choice {
    pub line: usize,
    pub gpus: u32,
    /// Keys that differ from the defaults, in the order of their names.
    pub settings: Vec<(&'static str, Value)>,
}

impl Choice {
    #[must_use]
    pub fn with(&self, key: &'static str, value: impl Into<Value>) -> Self {
        let mut changed = self.clone();
        changed.settings.retain(|(known, _)| *known != key);
        changed.settings.push((key, value.into()));
        changed.settings.sort_by_key(|(key, _)| *key);
        changed
    }

    pub fn get(&self, key: &str) -> Option<&Value> {
        self.settings.iter().find(|(known, _)| *known == key).map(|(_, value)| value)
    }

    pub fn has(&self, key: &str) -> bool {
        self.get(key).is_some()
    }
}

impl Line {
    pub fn draft(&self, choice: &Choice) -> Result<Draft> {
        let mut draft = self.draft.clone();
        draft.set("cluster.gpus", choice.gpus.into(), "plan")?;
        choice
            .settings
            .iter()
            .try_for_each(|(key, value)| draft.set(key, value.clone(), "plan"))?;
        Ok(draft)
    }

    /// Whether the user left this key to the search.
    pub fn is_open(&self, key: &str) -> bool {
        self.draft.get(key).is_none_or(|value| value == "auto")
    }
}

/// Every line that can be bought, within what the user allows.
pub(super) fn lines(comparison: &Comparison, options: &PlanOptions) -> Result<Vec<Line>> {
    let mut lines = Vec::new();
    for draft in comparison.expand()? {
        let given = draft.scenario()?;
        let priced = given.market.has_price();
        let providers = match &given.market.provider {
            Some(name) => Provider::load(name).map(|provider| vec![provider]),
            None if priced || given.market.tier == Some(Tier::Owned) => {
                Provider::load(Provider::CUSTOM).map(|provider| vec![provider])
            }
            None => Provider::built_in().map(<[_]>::to_vec),
        };
        let providers =
            providers.map_err(|error| draft.locate(error.for_key("market.provider")))?;
        let tiers = match given.market.tier {
            Some(tier) => vec![tier],
            None if priced => vec![Tier::OnDemand],
            None => vec![Tier::OnDemand, Tier::Reserved, Tier::Spot],
        };
        for node in nodes(&draft, &given, options)? {
            for (provider, &tier) in
                providers.iter().flat_map(|p| tiers.iter().map(move |t| (p, t)))
            {
                lines.extend(node.line(provider, tier, priced || tier == Tier::Owned)?);
            }
        }
    }
    if lines.is_empty() {
        return Err(nothing_on_sale(comparison, options));
    }
    Ok(lines)
}

/// The built-in kinds of node that no built-in provider lists.
pub(super) fn unpriced() -> Result<Vec<&'static str>> {
    let offers: Vec<_> = Provider::built_in()?.iter().flat_map(|it| &it.offers).collect();
    let is_listed = |gpu: &str| offers.iter().any(|offer| names::same(&offer.gpu, gpu));
    let mut names = catalog::TOPOLOGIES.names();
    names.retain(|name| Topology::load(name).is_ok_and(|(_, gpu)| !is_listed(&gpu.name)));
    Ok(names)
}

fn nothing_on_sale(comparison: &Comparison, options: &PlanOptions) -> Error {
    let Comparison { clusters, providers, tiers, .. } = comparison;
    let asked =
        [(" for", clusters), (" for", &options.topology), (" at", providers), (" on", tiers)];
    let asked = asked.iter().filter(|(_, names)| !names.is_empty());
    let asked: String =
        asked.map(|(word, names)| format!("{word} {}", names.join(" or "))).collect();
    Error::new(format!("no current offer{asked} matches the search")).remedy(
        "widen it (see `runcast list offers`), give your own price with --gpu-price, or use --tier owned",
    )
}

/// The job on one kind of node, before any market.
struct Node {
    draft: Draft,
    cluster: Cluster,
    /// The counts that the user allows.
    fewest: u32,
    most: u32,
    least_gpu_hours: f64,
    state_gpus: u32,
}

fn nodes(draft: &Draft, given: &Scenario, options: &PlanOptions) -> Result<Vec<Node>> {
    let limit = |flag, gpus: Option<u32>, usual, least| {
        within(flag, gpus.unwrap_or(usual), least..=MAX_GPUS).map_err(Error::usage)
    };
    let fewest = limit("--min-gpus", options.min_gpus, 1, 1)?;
    let most = limit("--max-gpus", options.max_gpus, USUAL_MAX_GPUS.max(fewest), 1)?;
    if most < fewest {
        let error = Error::new(format!("{most} is below --min-gpus {fewest}"));
        return Err(error.remedy("raise it, or lower --min-gpus").at("--max-gpus").usage());
    }
    let count = given.cluster.gpus.filter(|_| options.min_gpus.or(options.max_gpus).is_none());
    let topologies: Vec<&str> = match &given.cluster.topology {
        _ if !options.topology.is_empty() => options.topology.iter().map(|name| &**name).collect(),
        Some(name) => vec![name],
        None => catalog::TOPOLOGIES.names(),
    };
    let of_one = |key: &str, what: &str, remedy: &str| {
        let error = Error::new(format!("holds for one {what}")).remedy(remedy);
        Err(draft.locate(error.for_key(key)))
    };
    if given.step.time.is_some() && (count.is_none() || topologies.len() > 1) {
        return of_one("step.time", "cluster", "name it with --on, or pass the log with --pilot");
    }
    if given.market.has_price() && topologies.len() > 1 {
        let key = given.market.usd_per_gpu_hour.map_or(NODE_PRICE, |_| GPU_PRICE);
        return of_one(key, "kind of node", "name it with --topology");
    }
    let node = |name: &&str| {
        let mut draft = draft.clone();
        if given.cluster.topology.as_deref() != Some(name) {
            draft.set_text("cluster.topology", name, "--topology")?;
        }
        // An old GPU would otherwise fall back to another format, and so to another result.
        if given.workload.precision.is_none() && topologies.len() > 1 {
            draft.set_text("workload.precision", "bf16", "plan")?;
        }
        let sizes = count.map_or((fewest, most), |gpus| (gpus, gpus));
        Node::new(&draft, count, sizes).map_err(|error| draft.locate(error))
    };
    topologies.iter().map(node).collect()
}

impl Node {
    fn new(draft: &Draft, count: Option<u32>, (fewest, most): (u32, u32)) -> Result<Self> {
        let mut scenario = draft.scenario()?;
        scenario.cluster.gpus = count.or(Some(1));
        let cluster = scenario.cluster.resolve()?;
        let (gpu, topology) = (cluster.gpu(), cluster.topology());
        let workload = scenario.workload.resolve(gpu, &mut Default::default())?;
        let flops = workload.model_flops() * scenario.workload.steps(&workload)? as f64;
        let peak = gpu.peak_flops(workload.precision).unwrap_or(f64::INFINITY);
        let in_memory = scenario.layout.offload.is_none_or(|offload| offload == Offload::None);
        let state = if in_memory { workload.checkpoint_bytes() / gpu.usable_bytes() } else { 0.0 };
        let existing = topology.nodes.map(|nodes| nodes.saturating_mul(topology.gpus_per_node));
        Ok(Self {
            draft: draft.clone(),
            fewest,
            most: most.min(existing.unwrap_or(most)),
            least_gpu_hours: flops / peak / 3600.0,
            state_gpus: state as u32,
            cluster,
        })
    }

    fn line(&self, provider: &Provider, tier: Tier, priced: bool) -> Result<Option<Line>> {
        let (gpu, per_node) = (&self.cluster.gpu().name, self.cluster.topology().gpus_per_node);
        let vouched = VOUCHING_KEYS.iter().any(|key| self.draft.get(key).is_some())
            || !catalog::TOPOLOGIES.has(&self.cluster.topology().name);
        let sold = |gpus: u32| {
            let gpus = if vouched { gpus.min(per_node) } else { gpus };
            priced || provider.buyable(gpu, gpus, per_node).contains(&tier)
        };
        let listed = provider.offers.iter().any(|offer| names::same(&offer.gpu, gpu));
        if !(priced || listed) || self.fewest > self.most {
            return Ok(None);
        }
        let mut sizes: Vec<_> = if self.fewest == self.most {
            vec![self.most]
        } else {
            let stated = self.draft.get("market.max_nodes").and_then(Value::as_u64);
            let limits = provider.offers.iter().filter_map(|offer| offer.max_nodes);
            let limits = limits.chain(provider.reservation.and_then(|terms| terms.max_nodes));
            let ends = [self.fewest.div_ceil(per_node), self.most / per_node];
            ladder(per_node, limits.chain(ends).chain(stated.map(|nodes| nodes as u32)))
        };
        sizes.retain(|&gpus| (self.fewest..=self.most).contains(&gpus) && sold(gpus));
        let (Some(&first), Some(&last)) = (sizes.first(), sizes.last()) else { return Ok(None) };
        let is_rung = |&gpus: &u32| {
            [first, last].contains(&gpus) || gpus.div_ceil(per_node).is_power_of_two()
        };
        let mut draft = self.draft.clone();
        draft.set("market.provider", provider.name.as_str().into(), "--provider")?;
        draft.set("market.tier", tier.name().into(), "--tier")?;
        // A term that the search chooses begins now.
        let is_open = ["market.term", "market.term_start"].iter().all(|it| draft.get(it).is_none());
        if let Some(now) = draft.get("goal.elapsed").filter(|_| tier == Tier::Reserved && is_open) {
            draft.set("market.term_start", now.clone(), "--elapsed")?;
        }
        Ok(Some(Line {
            draft,
            tier,
            rungs: sizes.iter().copied().filter(is_rung).collect(),
            sizes,
            least_gpu_hours: self.least_gpu_hours,
            fewest_gpus: self.state_gpus,
        }))
    }
}

/// Halves of a node, whole nodes in four steps to a doubling, and some `extra` node counts.
fn ladder(per_node: u32, extra: impl Iterator<Item = u32>) -> Vec<u32> {
    let parts = (0..).map(|power| 1 << power).take_while(|&gpus| gpus < per_node);
    let steps = (0..=MAX_GPUS.ilog2()).flat_map(|power| [4, 5, 6, 7].map(|n| (n << power) / 4));
    let nodes = steps.chain(extra).filter_map(|nodes: u32| nodes.checked_mul(per_node));
    let mut sizes: Vec<u32> = parts.chain(nodes).collect();
    sizes.sort_unstable();
    sizes.dedup();
    sizes
}

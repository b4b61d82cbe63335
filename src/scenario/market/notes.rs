//! What a user should know about the price that a run is given.

use super::MarketSpec;
use crate::error::Result;
use crate::hardware::{Cluster, Part};
use crate::market::{Provider, Quote, Status, Tier};
use crate::names;
use crate::scenario::Assumptions;

/// A given price is questioned below this share of the lowest listed one.
const IMPLAUSIBLE_SHARE: f64 = 0.5;
/// Assumption: no GPU's price, spread over a node, comes to this much.
const PLAUSIBLE_USD: f64 = 3.0;
/// Assumption: a GPU that nobody lists rents for at least twice its power at $0.16 a kWh.
const LEAST_USD_PER_WATT_HOUR: f64 = 2.0 * 0.16e-3;

impl MarketSpec {
    pub(super) fn describe_offer(
        &self,
        provider: &Provider,
        quote: &Quote,
        part: &Part,
        tier: Tier,
        notes: &mut Assumptions,
    ) {
        let (offer, price, title) = (quote.offer, quote.usd_per_node_hour, &provider.title);
        let paid_gpus = quote.nodes * f64::from(offer.gpus_per_node);
        let facts = [
            Some(if offer.recency().is_empty() {
                "undated".into()
            } else {
                format!("priced {}", offer.date)
            }),
            (offer.status == Status::SingleListing).then(|| "one marketplace listing".into()),
            self.discount.map(|share| format!("less {:.0}%", 100.0 * share)),
            (quote.nodes.fract() > 0.0).then(|| "billed by the GPU".into()),
        ];
        let place = match (quote.regions, &offer.region) {
            (regions @ 2.., _) => format!(", the mean of {regions} regions"),
            (_, region) => region.as_ref().map(|name| format!(" in {name}")).unwrap_or_default(),
        };
        let facts = facts.into_iter().flatten().collect::<Vec<String>>().join(", ");
        notes.note(format!(
            "{title} {} {tier}{place}: ${price:.2} a node-hour, {facts}.",
            offer.instance
        ));
        let doubt = match offer.status {
            Status::Stale => Some("is known to have changed since"),
            Status::Withdrawn => Some("is of an offer that is no longer sold"),
            _ => offer
                .price(tier)
                .is_none()
                .then_some("is not listed, but assumed from the on-demand price"),
        };
        if let Some(doubt) = doubt {
            notes.caution(format!(
                "The {tier} price at {title} {doubt}; give your quote with --price."
            ));
        }
        if paid_gpus > f64::from(part.gpus) + 0.5 {
            notes.caution(format!(
                "{title} is taken to sell whole nodes, so {paid_gpus:.0} GPUs are billed where the job \
                 uses {}; --gpu-price bills only those.",
                part.gpus
            ));
        }
        if let Some(note) = offer.note.as_ref().filter(|_| part.nodes() > 1) {
            notes.note(format!("On that offer: {note}"));
        }
        if part.nodes() > 1 && tier != Tier::Spot && offer.max_nodes.or(self.max_nodes).is_none() {
            notes
                .note(format!("Assumed that {} has this many nodes free at once.", provider.title));
        }
        if part.nodes() > 1 && offer.network.is_some() && offer.network_gbps_per_node.is_none() {
            notes.note("The offer lists no network rate; unless the scenario has one, the topology's is assumed.");
        }
    }
}

/// Prices are mostly quoted by the GPU, and so are easily taken for a node's.
pub(super) fn describe_own_price(
    usd: f64,
    by_the_gpu: bool,
    cluster: &Cluster,
    notes: &mut Assumptions,
) -> Result<()> {
    let (gpu, gpus) = (cluster.gpu(), f64::from(cluster.gpus()) / f64::from(cluster.nodes()));
    let each = usd / gpus;
    let offers = Provider::built_in()?.iter().flat_map(|provider| &provider.offers);
    let listed = offers.filter(|offer| names::same(&offer.gpu, &gpu.name)).flat_map(|offer| {
        Tier::ALL
            .iter()
            .filter_map(|&tier| Some(offer.price(tier)? / f64::from(offer.gpus_per_node)))
    });
    let least = listed.reduce(f64::min).map(|lowest| PLAUSIBLE_USD.min(IMPLAUSIBLE_SHARE * lowest));
    let text = format!("Your price is ${usd:.2} a node-hour, or ${each:.2} a GPU-hour");
    if !by_the_gpu && gpus > 1.0 && each < least.unwrap_or(gpu.power_w * LEAST_USD_PER_WATT_HOUR) {
        notes.caution(text + ", far below the market. If it is for one GPU, use --gpu-price.");
    } else {
        notes.note(text + ".");
    }
    Ok(())
}

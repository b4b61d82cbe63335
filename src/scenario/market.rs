//! The `[market]` section.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Assumptions, ClusterSpec};
use crate::error::{Error, Result, within};
use crate::hardware::Cluster;
use crate::luck::Cause;
use crate::market::{Capacity, Provider, Scope, Tier, Trace};
use crate::names::named_enum;
use crate::units::Time;

named_enum! {
    /// How spot capacity comes and goes.
    pub enum CapacityModel as "capacity model" {
        /// Exponential spells.
        Poisson = "poisson",
        /// A replay of a recorded history.
        Trace = "trace",
    }
}

/// Who the GPUs are rented from, and on what terms.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct MarketSpec {
    /// A built-in name or a file. "custom" bills held nodes by the second and adds nothing else.
    pub provider: Option<String>,
    /// The terms; on-demand by default.
    pub tier: Option<Tier>,
    /// A constant price, in place of the offer's.
    pub usd_per_node_hour: Option<f64>,
    /// The warning before a preemption; the provider's by default.
    pub notice: Option<Time>,
    /// When spot nodes are available.
    pub capacity: CapacitySpec,
}

/// When spot nodes are available.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields, default)]
pub struct CapacitySpec {
    /// The kind of process.
    pub model: Option<CapacityModel>,
    /// The mean time until a preemption.
    pub mean_up: Option<Time>,
    /// The mean wait for capacity.
    pub mean_down: Option<Time>,
    /// What one preemption takes; the whole cluster by default.
    pub scope: Option<Scope>,
    /// A history in SkyPilot's format.
    pub trace: Option<String>,
    /// How far into the history the run is submitted; random by default.
    pub start: Option<Time>,
}

/// The terms on which a cluster is held.
#[derive(Debug, Clone, PartialEq)]
pub struct Rental {
    pub usd_per_node_hour: f64,
    pub notice: Time,
    pub capacity: Capacity,
    pub pool: Cause,
}

impl MarketSpec {
    /// The built-in providers that offer this cluster, the most recently priced first.
    pub fn providers(&self, cluster: &Cluster) -> Result<Vec<String>> {
        let tier = self.tier.unwrap_or(Tier::OnDemand);
        let date = |provider: &Provider| {
            let dates = cluster.parts.iter().map(|part| {
                Some(
                    provider
                        .offers
                        .iter()
                        .find(|o| o.gpu == part.gpu.name && o.price(tier).is_some())?
                        .date
                        .clone(),
                )
            });
            dates.min().flatten().map(|date| date.replace("undated", ""))
        };
        let mut listed: Vec<_> =
            Provider::built_in()?.into_iter().filter_map(|p| Some((date(&p)?, p.name))).collect();
        listed.sort_by(|a, b| b.0.cmp(&a.0));
        Ok(listed.into_iter().map(|(_, name)| name).collect())
    }

    /// The rental, or the reason why there is none. An offer's network goes into `spec`.
    pub fn resolve(
        &mut self,
        spec: &mut ClusterSpec,
        cluster: &Cluster,
        assumptions: &mut Assumptions,
    ) -> Result<Result<Rental, String>> {
        let tier = *self.tier.get_or_insert(Tier::OnDemand);
        let name = match (&self.provider, self.usd_per_node_hour) {
            (Some(name), _) => name.clone(),
            (None, Some(_)) => "custom".into(),
            (None, None) => self.providers(cluster)?.first().cloned().unwrap_or("custom".into()),
        };
        let provider = Provider::load(&name).map_err(|error| error.for_key("market.provider"))?;
        self.provider = Some(provider.name.clone());
        let mut usd_per_hour = 0.0;
        for part in cluster.parts.iter().filter(|_| self.usd_per_node_hour.is_none()) {
            let Some(offer) =
                provider.offers.iter().find(|o| o.gpu == part.gpu.name && o.price(tier).is_some())
            else {
                let others = self.providers(cluster)?.join(", ");
                let fix = if others.is_empty() {
                    "set market.usd_per_node_hour".into()
                } else {
                    format!("try --provider {others}")
                };
                return Ok(Err(format!(
                    "{} lists no {tier} {}; {fix}",
                    provider.title, part.gpu.name
                )));
            };
            let price = offer.price(tier).unwrap_or_default();
            usd_per_hour += price * f64::from(part.gpus) / f64::from(offer.gpus_per_node);
            spec.network = spec.network.or(offer.network);
            spec.network_gbps_per_node = spec.network_gbps_per_node.or(offer.network_gbps_per_node);
            assumptions.note(format!(
                "{} {} {tier}: ${price:.2} a node-hour, priced {}.",
                provider.title, offer.instance, offer.date
            ));
        }
        let price = self.usd_per_node_hour.unwrap_or(usd_per_hour / f64::from(cluster.nodes()));
        Ok(Ok(Rental {
            usd_per_node_hour: within("market.usd_per_node_hour", price, 1e-6..=1e6)?,
            notice: *self.notice.get_or_insert(provider.notice),
            capacity: if tier == Tier::Spot {
                self.capacity.resolve(cluster.nodes(), assumptions)?
            } else {
                Capacity::Always
            },
            pool: Cause::named(&format!("pool {} {}", provider.name, cluster.gpu().name)),
        }))
    }
}

impl CapacitySpec {
    fn resolve(&mut self, nodes: u32, assumptions: &mut Assumptions) -> Result<Capacity> {
        let usual =
            if self.trace.is_some() { CapacityModel::Trace } else { CapacityModel::Poisson };
        if *self.model.get_or_insert(usual) == CapacityModel::Trace {
            let missing = || {
                Error::new("is missing")
                    .remedy("name the history to replay")
                    .for_key("market.capacity.trace")
            };
            let trace = Trace::read(Path::new(self.trace.as_ref().ok_or_else(missing)?))?;
            return Ok(Capacity::Replay {
                spells: trace.spells(nodes).into(),
                period: trace.length(),
                start: self.start,
            });
        }
        if self.mean_up.is_none() {
            assumptions.note(
                "Assumed spot capacity: a preemption every 6 h and a wait of 1 h, on average.",
            );
        }
        let spell = |key, time: &mut Option<Time>, hours| {
            within(
                key,
                *time.get_or_insert(Time::from_hours(hours)),
                Time::from_secs(1.0)..=Time::LONGEST,
            )
        };
        Ok(Capacity::Poisson {
            mean_up: spell("market.capacity.mean_up", &mut self.mean_up, 6.0)?,
            mean_down: spell("market.capacity.mean_down", &mut self.mean_down, 1.0)?,
            scope: *self.scope.get_or_insert(Scope::Cluster),
        })
    }
}

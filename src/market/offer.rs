//! Providers and their dated offers.

use serde::{Deserialize, Serialize};

use crate::catalog;
use crate::error::Result;
use crate::hardware::NetworkKind;
use crate::names::named_enum;
use crate::units::{Gbps, Time};

named_enum! {
    /// The terms on which nodes are held.
    pub enum Tier as "tier" {
        /// Held until released.
        OnDemand = "on-demand",
        /// Cheaper, but the provider may take the nodes back.
        Spot = "spot",
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Offer {
    pub instance: String,
    pub region: Option<String>,
    pub gpu: String,
    pub gpus_per_node: u32,
    pub network: Option<NetworkKind>,
    pub network_gbps_per_node: Option<Gbps>,
    pub on_demand_usd_per_node_hour: Option<f64>,
    pub spot_usd_per_node_hour: Option<f64>,
    pub date: String,
    pub source: String,
}

impl Offer {
    pub fn price(&self, tier: Tier) -> Option<f64> {
        match tier {
            Tier::OnDemand => self.on_demand_usd_per_node_hour,
            Tier::Spot => self.spot_usd_per_node_hour,
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Provider {
    #[serde(default)]
    pub name: String,
    pub title: String,
    /// The warning before a spot node is taken back.
    #[serde(default)]
    pub notice: Time,
    #[serde(default)]
    pub offers: Vec<Offer>,
}

impl Provider {
    pub fn load(name: &str) -> Result<Self> {
        let (name, provider) = catalog::PROVIDERS.load::<Self>(name)?;
        Ok(Self { name, ..provider })
    }

    pub fn built_in() -> Result<Vec<Self>> {
        catalog::PROVIDERS.names().into_iter().map(Self::load).collect()
    }

    /// The first listed offer of this GPU on these terms.
    pub fn offer(&self, gpu: &str, tier: Tier) -> Option<&Offer> {
        self.offers.iter().find(|offer| offer.gpu == gpu && offer.price(tier).is_some())
    }
}

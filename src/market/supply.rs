//! One trial's spot market: every zone's capacity, and the price.

use rand::RngExt;
use rand::seq::SliceRandom;

use super::capacity::Capacity;
use super::course::Course;
use super::price::{Price, PricePath};
use super::spells::Spells;
use crate::luck::{Cause, Luck};
use crate::units::Time;

/// A trial with this many events is given up, and counts as unfinished.
pub const MAX_EVENTS: u32 = 4_000_000;

/// A pool of spot nodes.
#[derive(Debug, Clone, PartialEq)]
pub struct Spot {
    /// Runs in one pool meet the same capacity and prices.
    pub pool: Cause,
    pub capacity: Capacity,
    pub price: Price,
    /// Above this price the job has no nodes.
    pub max_price: Option<f64>,
}

/// Zones are numbered in the order that a user tries them.
pub struct Supply<'a> {
    pub spot: &'a Spot,
    pub prices: PricePath<'a>,
    /// Each zone's index in the capacity, and its course.
    zones: Vec<(usize, Course<'a>)>,
}

impl<'a> Supply<'a> {
    pub fn new(spot: &'a Spot, capacity_luck: Luck, price_luck: Luck, horizon: Time) -> Self {
        let (capacity, luck, pool) = (&spot.capacity, capacity_luck, spot.pool);
        let mut choice = luck.stream(pool.numbered(1));
        let prices = PricePath::new(&spot.price, price_luck.stream(pool.numbered(2)));
        let course = |(index, zone): (usize, &'a super::Zone)| {
            let (clock, own) = match capacity.correlation {
                None => (pool, pool.numbered(100 + index as u64)),
                Some(share) if index == 0 || choice.random_bool(share) => {
                    (pool, pool.numbered(100))
                }
                Some(_) => (pool.numbered(200 + index as u64), pool.numbered(100 + index as u64)),
            };
            let spells = Spells::new(&zone.process, capacity.nodes, luck, clock, own);
            let course = Course::new(spells, horizon);
            match spot.max_price {
                Some(max_price) => (index, course.capped(prices.clone(), max_price)),
                None => (index, course),
            }
        };
        let mut zones: Vec<_> = capacity.zones.iter().enumerate().map(course).collect();
        if capacity.correlation.is_none() {
            zones.shuffle(&mut choice);
        }
        Self { spot, prices, zones }
    }

    pub fn zone_count(&self) -> usize {
        self.zones.len()
    }

    pub fn zone(&self, zone: usize) -> &'a super::Zone {
        &self.spot.capacity.zones[self.zones[zone].0]
    }

    #[inline(always)]
    pub fn course(&mut self, zone: usize) -> &mut Course<'a> {
        &mut self.zones[zone].1
    }

    /// The changes of capacity and price that were drawn so far.
    pub fn events(&self) -> u32 {
        self.zones.iter().map(|(_, course)| course.events).sum()
    }
}

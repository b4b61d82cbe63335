//! One trial's spot market: every zone's capacity, and the price.

use rand::RngExt;
use rand::seq::SliceRandom;

use super::capacity::{Capacity, Course};
use super::price::{Price, PricePath};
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

/// Questions must come in the order of time. Zones are numbered in the order that a user tries them.
pub struct Supply<'a> {
    pub spot: &'a Spot,
    pub prices: PricePath<'a>,
    /// Changes of capacity so far.
    pub events: u32,
    /// Each zone's index in the capacity, and its course.
    zones: Vec<(usize, Course<'a>)>,
    /// Whether the price is within the maximum, and until when.
    affordable: (bool, Time),
    horizon: Time,
}

/// When a job that has fewer nodes than it wants would take more.
#[derive(Debug, Clone, Copy)]
pub struct Growth {
    pub nodes: u32,
    pub not_before: Time,
}

impl<'a> Supply<'a> {
    pub fn new(spot: &'a Spot, capacity_luck: Luck, price_luck: Luck, horizon: Time) -> Self {
        let (capacity, luck, pool) = (&spot.capacity, capacity_luck, spot.pool);
        let mut choice = luck.stream(pool.numbered(1));
        let course = |(index, zone): (usize, &'a super::Zone)| {
            let (clock, own) = match capacity.correlation {
                None => (pool, pool.numbered(100 + index as u64)),
                Some(share) if index == 0 || choice.random_bool(share) => {
                    (pool, pool.numbered(100))
                }
                Some(_) => (pool.numbered(200 + index as u64), pool.numbered(100 + index as u64)),
            };
            (index, Course::new(&zone.process, capacity.nodes, luck, clock, own))
        };
        let mut zones: Vec<_> = capacity.zones.iter().enumerate().map(course).collect();
        if capacity.correlation.is_none() {
            zones.shuffle(&mut choice);
        }
        let prices = PricePath::new(&spot.price, price_luck.stream(pool.numbered(2)));
        let affordable = (true, if spot.max_price.is_some() { Time::ZERO } else { Time::NEVER });
        Self { spot, prices, events: 0, zones, affordable, horizon }
    }

    pub fn zone_count(&self) -> usize {
        self.zones.len()
    }

    pub fn zone(&self, zone: usize) -> &'a super::Zone {
        &self.spot.capacity.zones[self.zones[zone].0]
    }

    /// The nodes that a zone has for the job, and when to ask again.
    #[inline(always)]
    pub fn available(&mut self, zone: usize, now: Time) -> (u32, Time) {
        let (_, nodes, until) = self.first_with(zone, 0, now, now);
        (nodes, until)
    }

    /// The first moment from `now` at which a zone has `least` nodes, or else the last change before
    /// `limit`, with what is [`Self::available`] then.
    #[inline(always)]
    pub fn first_with(
        &mut self,
        zone: usize,
        least: u32,
        now: Time,
        limit: Time,
    ) -> (Time, u32, Time) {
        let (mut from, limit) = (now, limit.min(self.horizon));
        loop {
            if from >= self.affordable.1 {
                self.look_at_prices(from);
            }
            let (affordable, changes) = self.affordable;
            let (mut nodes, mut until) = (0, changes);
            if affordable {
                let (course, last) = (&mut self.zones[zone].1, limit.min(changes));
                while (course.until <= from || course.nodes < least && course.until < last)
                    && self.events < MAX_EVENTS
                {
                    from = from.max(course.until);
                    course.advance();
                    self.events += 1;
                }
                (nodes, until) = (course.nodes, course.until.min(changes));
            }
            if nodes >= least || until >= limit || self.events >= MAX_EVENTS {
                return (from, nodes, until);
            }
            from = until;
        }
    }

    #[cold]
    fn look_at_prices(&mut self, now: Time) {
        let Some(limit) = self.spot.max_price else { return };
        let (within, until) = self.prices.within_limit(limit, now, self.horizon);
        self.events += self.prices.ticks_within(until - now);
        self.affordable = (within, if until < self.horizon { until } else { Time::NEVER });
    }

    /// Until when `nodes` that were just found available are held, at most until `leave`, and
    /// whether the provider then takes them. The next question about the zone comes no sooner.
    #[inline(always)]
    pub fn hold(
        &mut self,
        zone: usize,
        nodes: u32,
        leave: Time,
        growth: Option<Growth>,
    ) -> (Time, bool) {
        let (course, limit) = (&mut self.zones[zone].1, leave.min(self.affordable.1));
        let mut from = Time::ZERO;
        loop {
            let grown = growth.filter(|growth| course.nodes >= growth.nodes);
            let grown = grown.map(|growth| growth.not_before.max(from));
            if let Some(at) = grown.filter(|&at| at < course.until.min(limit)) {
                return (at, false);
            }
            from = course.until;
            if from >= limit.min(self.horizon) {
                return (limit, limit < leave);
            }
            course.advance();
            self.events += 1;
            if course.nodes < nodes || self.events >= MAX_EVENTS {
                return (from, true);
            }
        }
    }
}

//! One trial's course of one zone: when a job can have its nodes there, and for how long.

use super::MAX_EVENTS;
use super::price::PricePath;
use super::spells::{AHEAD, Spell, Spells};
use crate::units::Time;

/// How far ahead prices are first looked at.
const FIRST_LOOK: Time = Time::from_hours(240.0);

/// Questions must come in the order of time.
pub struct Course<'a> {
    /// The present spell is at `at`, and those that follow come after it.
    spells: [Spell; AHEAD],
    at: usize,
    /// The spells and prices drawn so far. Past [`MAX_EVENTS`], the zone has no nodes for good.
    pub(super) events: u32,
    /// The spell that reaches this never ends.
    horizon: Time,
    source: Source<'a>,
}

#[expect(clippy::large_enum_variant, reason = "the large one is the usual one")]
enum Source<'a> {
    Capacity(Spells<'a>),
    Capped(Box<Capped<'a>>),
}

/// A zone in which the job has no nodes while the price is above its maximum.
struct Capped<'a> {
    capacity: Course<'a>,
    prices: PricePath<'a>,
    max_price: f64,
    /// Whether the price is within the maximum, and until when.
    affordable: (bool, Time),
}

/// When a job that has fewer nodes than it wants would take more.
#[derive(Debug, Clone, Copy)]
pub struct Growth {
    pub nodes: u32,
    pub not_before: Time,
}

impl<'a> Course<'a> {
    pub(super) fn new(spells: Spells<'a>, horizon: Time) -> Self {
        Self::from(Source::Capacity(spells), horizon)
    }

    fn from(source: Source<'a>, horizon: Time) -> Self {
        Self { spells: [Spell::default(); AHEAD], at: AHEAD - 1, events: 0, horizon, source }
    }

    /// The same, for a job that pays no more than `max_price`.
    pub(super) fn capped(self, prices: PricePath<'a>, max_price: f64) -> Self {
        let (horizon, affordable) = (self.horizon, (true, Time::ZERO));
        let capped = Capped { capacity: self, prices, max_price, affordable };
        Self::from(Source::Capped(Box::new(capped)), horizon)
    }

    /// The spell that `now` falls in.
    #[inline(always)]
    pub fn available(&mut self, now: Time) -> Spell {
        let mut spell = self.spells[self.at];
        while spell.until <= now {
            spell = self.advance();
        }
        spell
    }

    /// The first moment from `now` at which the zone has `least` nodes, or else the last change
    /// before `limit`, with the spell that it falls in.
    #[inline(always)]
    pub fn first_with(&mut self, least: u32, now: Time, limit: Time) -> (Time, Spell) {
        let (mut from, mut spell) = (now, self.available(now));
        while spell.nodes < least && spell.until < limit {
            (from, spell) = (spell.until, self.advance());
        }
        (from, spell)
    }

    /// Until when `nodes` that were just found in `spell` are held, at most until `leave`, and
    /// whether the provider then takes them. The next question comes no sooner.
    #[inline(always)]
    pub fn hold(
        &mut self,
        mut spell: Spell,
        nodes: u32,
        leave: Time,
        growth: Option<Growth>,
    ) -> (Time, bool) {
        let mut from = Time::ZERO;
        loop {
            let grown = growth.filter(|growth| spell.nodes >= growth.nodes);
            let grown = grown.map(|growth| growth.not_before.max(from));
            if let Some(at) = grown.filter(|&at| at < spell.until.min(leave)) {
                return (at, false);
            }
            if spell.until >= leave {
                return (leave, false);
            }
            (from, spell) = (spell.until, self.advance());
            if spell.nodes < nodes {
                return (from, true);
            }
        }
    }

    #[inline(always)]
    fn advance(&mut self) -> Spell {
        self.at += 1;
        self.spells.get(self.at).copied().unwrap_or_else(|| self.draw_ahead())
    }

    #[cold]
    #[inline(never)]
    fn draw_ahead(&mut self) -> Spell {
        // Half as many again as there have been, so that a short trial draws few in vain.
        let (now, count) =
            (self.spells[AHEAD - 1].until, AHEAD.min(2 + self.events as usize / 4 * 2));
        self.at = AHEAD - count;
        self.events += count as u32;
        let spells = &mut self.spells[self.at..];
        match &mut self.source {
            _ if self.events >= MAX_EVENTS => spells.fill(Spell { nodes: 0, until: Time::NEVER }),
            Source::Capacity(capacity) => capacity.draw(spells),
            Source::Capped(capped) => self.events += capped.draw(now, spells),
        }
        for spell in spells.iter_mut().rev().take_while(|spell| spell.until >= self.horizon) {
            spell.until = Time::NEVER;
        }
        self.spells[self.at]
    }
}

impl Capped<'_> {
    /// Fills `spells` with those from `now`, and returns the events that this took.
    fn draw(&mut self, mut now: Time, spells: &mut [Spell]) -> u32 {
        let (horizon, before, mut ticks) = (self.capacity.horizon, self.capacity.events, 0);
        for spell in spells {
            if now >= horizon || ticks >= MAX_EVENTS {
                *spell = Spell { nodes: 0, until: Time::NEVER };
                continue;
            }
            if now >= self.affordable.1 {
                // Looking no further ahead than the trial has come keeps the cost with its length.
                let ahead = (now + now.max(FIRST_LOOK)).min(horizon);
                self.affordable = self.prices.within_limit(self.max_price, now, ahead);
                ticks += self.prices.ticks_within(self.affordable.1 - now);
            }
            *spell = Spell { nodes: 0, until: self.affordable.1 };
            if self.affordable.0 {
                let Spell { nodes, until } = self.capacity.available(now);
                *spell = Spell { nodes, until: until.min(spell.until) };
            }
            now = spell.until;
        }
        ticks + self.capacity.events - before
    }
}

//! What can be rented, at what price, and when it is there.

mod capacity;
mod offer;
mod trace;

pub use capacity::{Capacity, Scope, Spell, Supply};
pub use offer::{Offer, Provider, Tier};
pub use trace::Trace;

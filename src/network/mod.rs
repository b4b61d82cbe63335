//! Routes through the link graph, collective algorithms, and fair sharing of links.

mod collective;
mod fabric;
mod placement;
mod sharing;

pub use collective::{Algorithm, Choice, Collective};
pub use fabric::{Fabric, Link, Transfer};
pub use placement::{Group, Placement};
pub use sharing::{Demand, FairShare};

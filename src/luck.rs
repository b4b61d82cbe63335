//! Random streams. Each cause of chance has its own, named for what it belongs to.

use rand::SeedableRng;

/// A portable generator, cheap enough to make afresh for each cause in each trial.
pub type Stream = rand::rngs::Xoshiro256PlusPlus;

/// The name of a cause of chance. Candidates that name the same cause share its luck.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Cause(u64);

impl Cause {
    pub fn named(name: &str) -> Self {
        Self(name.bytes().fold(0, |hash, byte| mix(hash, byte.into())))
    }

    /// One of many like causes, such as the zones of one market.
    #[must_use]
    pub fn numbered(self, number: u64) -> Self {
        Self(mix(self.0, number))
    }
}

/// All the luck of one trial.
#[derive(Debug, Clone, Copy)]
pub struct Luck(u64);

impl Luck {
    pub fn new(seed: u64, trial: u64) -> Self {
        Self(mix(mix(0, seed), trial))
    }

    /// Fresh luck for each number but 0, which is this luck.
    #[must_use]
    pub fn numbered(self, number: u64) -> Self {
        if number == 0 { self } else { Self(mix(!self.0, number)) }
    }

    pub fn stream(self, cause: Cause) -> Stream {
        Stream::seed_from_u64(mix(self.0, cause.0))
    }
}

/// SplitMix64's finalizer. The standard hashers may change between releases; results must not.
fn mix(state: u64, word: u64) -> u64 {
    let mut bits = state.rotate_left(23).wrapping_add(0x9e37_79b9_7f4a_7c15) ^ word;
    bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

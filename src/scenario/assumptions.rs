//! What a result rests on that the user did not state.

use serde::{Serialize, Serializer};

/// Plain sentences, each said once.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Assumptions {
    /// Those that may well decide the answer, and so stand beside it.
    pub cautions: Vec<String>,
    /// The others.
    pub notes: Vec<String>,
}

impl Assumptions {
    /// The cautions, and then the notes.
    pub fn all(&self) -> impl Iterator<Item = &String> {
        self.cautions.iter().chain(&self.notes)
    }

    pub(crate) fn note(&mut self, text: impl Into<String>) {
        add(&mut self.notes, text.into());
    }

    pub(crate) fn caution(&mut self, text: impl Into<String>) {
        add(&mut self.cautions, text.into());
    }

    /// Names the keys that were given but do nothing. They are no error, so that one scenario can
    /// be compared across tiers, policies and strategies.
    pub(super) fn unused(&mut self, circumstance: &str, keys: &[(&str, bool)]) {
        let given: Vec<_> = keys.iter().filter(|(_, given)| *given).map(|(key, _)| *key).collect();
        if !given.is_empty() {
            self.note(format!("No effect {circumstance}: {}.", given.join(", ")));
        }
    }
}

fn add(sentences: &mut Vec<String>, text: String) {
    if !sentences.contains(&text) {
        sentences.push(text);
    }
}

impl Serialize for Assumptions {
    fn serialize<S: Serializer>(&self, output: S) -> Result<S::Ok, S::Error> {
        output.collect_seq(self.all())
    }
}

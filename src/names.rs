//! Values that users write by name, in any case, and suggestions for names that are unknown.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

use crate::error::Error;

/// Longer input is no misspelt name, and comparing it would take long.
const LONGEST_NAME: usize = 80;

/// Whether two names are the same, apart from case and `_` for `-`.
pub fn same(a: &str, b: &str) -> bool {
    let fold = |byte: u8| if byte == b'_' { b'-' } else { byte.to_ascii_lowercase() };
    a.trim().bytes().map(fold).eq(b.trim().bytes().map(fold))
}

/// The error for a `given` name of some `kind` that is not among the `known` ones.
pub fn unknown<S: AsRef<str>>(kind: &str, given: &str, known: &[S]) -> Error {
    let given: String = given.chars().take(LONGEST_NAME).collect();
    let known: Vec<&str> = known.iter().map(AsRef::as_ref).collect();
    let letters = |name: &str| name.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let typed = letters(&given);
    let likeness = |name: &str| {
        let name = letters(name);
        // People leave out a name's beginning, as in `4090`, or add to it.
        let shortened = typed.len() >= 3 && name.ends_with(&typed);
        let whole = shortened || name.len() >= 4 && typed.contains(&name);
        strsim::jaro_winkler(&typed, &name)
            + strsim::normalized_damerau_levenshtein(&typed, &name)
            + if whole && name.len().abs_diff(typed.len()) > 2 { 0.9 } else { 0.0 }
    };
    let nearest = known.iter().rev().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    let remedy = match nearest {
        Some(name) if likeness(name) > 1.0 => format!("did you mean `{name}`?"),
        _ => format!("use one of: {}", known.join(", ")),
    };
    Error::new(format!("unknown {kind} `{given}`")).remedy(remedy)
}

/// Deserializes a type through its `FromStr`, from text or from a bare number.
pub fn from_text<'de, D, T>(input: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: FromStr<Err: fmt::Display>,
{
    let text = match Value::deserialize(input)? {
        Value::String(text) => text,
        other => other.to_string(),
    };
    text.parse().map_err(de::Error::custom)
}

/// Declares an enum whose variants users write by name, in any case.
macro_rules! named_enum {
    ($(#[$meta:meta])* pub enum $type:ident as $kind:literal {
        $($(#[$variant_meta:meta])* $variant:ident = $name:literal,)+
    }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[derive(serde::Serialize, schemars::JsonSchema)]
        pub enum $type {
            $($(#[$variant_meta])* #[serde(rename = $name)] $variant,)+
        }

        impl $type {
            /// Every variant, in the order declared.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// The name that users write.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),+ }
            }
        }

        impl std::str::FromStr for $type {
            type Err = $crate::error::Error;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                let found = Self::ALL.iter().find(|known| $crate::names::same(known.name(), text));
                found.copied().ok_or_else(|| $crate::names::unknown($kind, text, &[$($name),+]))
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                $crate::names::from_text(input)
            }
        }
    };
}
pub(crate) use named_enum;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_near_miss_gets_the_nearest_name() {
        let error = unknown("GPU", "H10O", &["a100", "h100", "h200"]);
        assert_eq!(error.one_line(), "unknown GPU `H10O`; did you mean `h100`?");
    }

    #[test]
    fn part_of_a_name_finds_the_whole() {
        let error = unknown("GPU", "3090", &["b300", "rtx-3090", "rtx-4090"]);
        assert!(error.one_line().ends_with("`rtx-3090`?"), "{error}");
    }

    #[test]
    fn a_far_miss_gets_the_list() {
        assert!(unknown("tier", "zzz", &["spot", "owned"]).one_line().ends_with("spot, owned"));
    }
}

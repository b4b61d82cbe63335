//! Typed values out of trees, with errors in a user's words.

use serde::de::DeserializeOwned;
use serde_json::Value;
use serde_path_to_error::{Path, Segment};

use crate::error::{Error, Result};
use crate::names;

/// Each number in quotes costs one more pass over the tree.
const MOST_QUOTED: usize = 100;

/// Turns a tree into a typed value. An error names its key, and a near one if that is unknown.
pub fn from_tree<T: DeserializeOwned>(tree: &Value) -> Result<T> {
    let attempt = |tree: &Value| serde_path_to_error::deserialize::<_, T>(tree);
    let mut result = attempt(tree);
    if result.is_err() {
        // Programs write 8 as `8.0` and templates as `"8"`. Text is read only where it was refused.
        let mut tree = tree.clone();
        make_whole(&mut tree);
        result = attempt(&tree);
        for _ in 0..MOST_QUOTED {
            let Some(()) = result.as_ref().err().and_then(|e| unquote(&mut tree, e.path())) else {
                break;
            };
            result = attempt(&tree);
        }
    }
    result.map_err(|failure| {
        let message = failure.inner().to_string();
        let quoted: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
        let error = match quoted.split_first() {
            Some((given, known)) if message.starts_with("unknown field") => {
                names::unknown("key", given, known)
            }
            Some((key, _)) if message.starts_with("missing field") => {
                Error::new(format!("`{key}` is missing")).remedy("add it")
            }
            _ => Error::new(in_plain_words(&message)),
        };
        match failure.path().iter().next() {
            Some(_) => error.for_key(failure.path()),
            None => error,
        }
    })
}

fn make_whole(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(make_whole),
        Value::Object(table) => table.values_mut().for_each(make_whole),
        _ => {
            if let Some(whole) = value.as_f64().filter(|n| n.fract() == 0.0 && n.abs() < 9e15) {
                *value = (whole as i64).into();
            }
        }
    }
}

/// Replaces the text at `path` by the number or the switch that it spells, if it does.
fn unquote(tree: &mut Value, path: &Path) -> Option<()> {
    let value = path.iter().try_fold(tree, |value, segment| match segment {
        Segment::Map { key } => value.get_mut(key),
        Segment::Seq { index } => value.get_mut(index),
        _ => None,
    })?;
    let spelt: Value = value.as_str()?.to_lowercase().parse().ok()?;
    *value = Some(spelt).filter(|spelt| spelt.is_number() || spelt.is_boolean())?;
    make_whole(value);
    Some(())
}

/// Serde names Rust's types, which mean nothing to a user.
fn in_plain_words(message: &str) -> String {
    let Some((found, expected)) = message.rsplit_once(", expected ") else { return message.into() };
    let expected = match expected {
        "u8" => "a small whole number",
        "u16" | "u32" | "u64" | "usize" => "a whole number, not negative and not huge",
        "f64" => "a number",
        "a boolean" => "true or false",
        other if other.starts_with("struct ") => "a table of keys",
        other => other,
    };
    let found = found.trim_start_matches("invalid type: ").trim_start_matches("invalid value: ");
    format!("cannot use {found}\n  help: write {expected}")
}

//! TOML and JSON documents, with errors that point at the key and its line.

use std::path::Path;
use std::{fmt, str::FromStr};

use serde::de::{self, Deserialize, DeserializeOwned, Deserializer};
use serde_json::Value;
use toml::de::{DeTable, DeValue};

use crate::error::{Error, Result};
use crate::names;

/// Trees take many times their text in memory, and no real one comes near this.
const MAX_DOCUMENT_MIB: usize = 16;

/// The text of a TOML or JSON file, kept so that errors can name a line.
#[derive(Debug, Clone)]
pub struct Document {
    pub name: String,
    pub text: String,
}

impl Document {
    pub fn read(path: &Path) -> Result<Self> {
        let (name, text) = (path.display().to_string(), super::read_text(path)?);
        if text.len() > MAX_DOCUMENT_MIB << 20 {
            let cause = format!("is larger than the limit of {MAX_DOCUMENT_MIB} MiB for settings");
            return Err(Error::new(cause).remedy("check that it is the file you meant").at(name));
        }
        Ok(Self { name, text })
    }

    pub fn is_json(&self) -> bool {
        self.text.trim_start().starts_with('{')
    }

    /// The document as a tree with lower-case keys.
    pub fn tree(&self) -> Result<Value> {
        let tree = if self.is_json() {
            json(&self.name, &self.text)?
        } else {
            let table: toml::Table = toml::from_str(&self.text).map_err(|cause| {
                Error::new(cause.message().trim())
                    .remedy("mend the TOML syntax there; text needs quotes, as in time = \"2s\"")
                    .at(self.place_of_offset(cause.span().map_or(0, |span| span.start)))
            })?;
            from_toml(toml::Value::Table(table))
        };
        lower_keys(tree).map_err(|error| error.at(&self.name))
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        from_tree(&self.tree()?).map_err(|error| self.locate(error))
    }

    /// Gives an error about a key the place of that key in this document.
    pub fn locate(&self, error: Error) -> Error {
        match error.unplaced_key().and_then(|key| self.offset_of(key)) {
            Some(offset) => error.at(self.place_of_offset(offset)),
            None => error.at(&self.name),
        }
    }

    fn offset_of(&self, key: &str) -> Option<usize> {
        let root = DeTable::parse(&self.text).ok()?;
        let (mut table, mut offset) = (Some(root.get_ref()), None);
        for part in key.split(['.', '[']) {
            let entry = table.and_then(|t| t.iter().find(|(k, _)| names::same(k.get_ref(), part)));
            let Some((name, value)) = entry else { break };
            offset = Some(name.span().start);
            table = if let DeValue::Table(inner) = value.get_ref() { Some(inner) } else { None };
        }
        offset
    }

    fn place_of_offset(&self, offset: usize) -> String {
        let line = 1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        format!("{}:{line}", self.name)
    }
}

fn json<T: DeserializeOwned>(name: &str, text: &str) -> Result<T> {
    serde_json::from_str(text).map_err(|cause| {
        let place = format!("{name}:{}", cause.line());
        Error::new(cause).remedy("mend the JSON there").at(place)
    })
}

/// Another program's JSON, whose keys are exact. Python writes a bare `NaN`, which becomes null.
pub fn python_json<T: DeserializeOwned>(name: &str, text: &str) -> Result<T> {
    let nulled = |text: String, word| text.replace(word, "null");
    json(name, &["-Infinity", "Infinity", "NaN"].into_iter().fold(text.to_owned(), nulled))
}

/// Parses TOML that the program ships or has just made, whose keys are exact.
pub fn parse_toml<T: DeserializeOwned>(name: &str, text: &str) -> Result<T> {
    toml::from_str(text).map_err(|cause| Error::new(cause.message()).at(name))
}

/// JSON has no dates and no NaN, so those become text and are judged where they are used.
fn from_toml(value: toml::Value) -> Value {
    match value {
        toml::Value::String(text) => text.into(),
        toml::Value::Integer(number) => number.into(),
        toml::Value::Float(number) if number.is_finite() => number.into(),
        toml::Value::Float(number) => number.to_string().into(),
        toml::Value::Boolean(flag) => flag.into(),
        toml::Value::Datetime(date) => date.to_string().into(),
        toml::Value::Array(items) => items.into_iter().map(from_toml).collect(),
        toml::Value::Table(table) => table.into_iter().map(|(k, v)| (k, from_toml(v))).collect(),
    }
}

fn lower_keys(value: Value) -> Result<Value> {
    match value {
        Value::Array(items) => items.into_iter().map(lower_keys).collect(),
        Value::Object(table) => {
            let mut lowered = serde_json::Map::new();
            for (key, value) in table {
                if lowered.insert(key.to_lowercase(), lower_keys(value)?).is_some() {
                    return Err(Error::new(format!("`{key}` is given twice")).remedy("keep one"));
                }
            }
            Ok(lowered.into())
        }
        scalar => Ok(scalar),
    }
}

/// Turns a tree into a typed value. An error names its key, and a near one if that is unknown.
pub fn from_tree<T: DeserializeOwned>(tree: &Value) -> Result<T> {
    serde_path_to_error::deserialize(tree).map_err(|failure| {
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

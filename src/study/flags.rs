//! Flags, as the command line and Python take them, and the scenario keys that they set.

use std::path::Path;

use serde::Deserialize;
use serde_json::{Map, Value};

use super::axis::Axis;
use super::comparison::Comparison;
use crate::error::{Error, Result};
use crate::names;
use crate::scenario::Draft;
use crate::scenario::keys::{self, SHORT_NAMES};

/// The pseudo-key of a whole cluster, such as `8xh100`.
pub(super) const CLUSTER: &str = "cluster";

/// Flags that take several names with commas, and then stand for a scenario each.
const LISTS: [&str; 6] = ["model", "method", "precision", "stack", "topology", "policy"];

/// Flags by name, such as `{"model": "llama3-8b", "tokens": 1e10, "on": ["8xh100", "8xb200"]}`.
///
/// `on`, and each flag whose value is a name, take a list, or text with commas. `set` and `vary` take a table of
/// keys, or a list of `KEY=VALUE`. A null is a flag that was left out.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
pub struct Flags(pub Map<String, Value>);

impl Flags {
    /// These drafts under the flags; with no draft, the flags alone.
    pub fn comparison(&self, mut drafts: Vec<Draft>) -> Result<Comparison> {
        drafts.resize_with(drafts.len().max(1), Draft::default);
        let mut comparison = Comparison { drafts, ..Comparison::default() };
        let mut lists = Vec::new();
        for (name, value) in self.given() {
            let flag = format!("--{}", name.replace('_', "-"));
            let mut set = |key: &str, value: &Value| {
                comparison.drafts.iter_mut().try_for_each(|draft| match value {
                    Value::Array(_) | Value::Object(_) => draft.set(key, value.clone(), &flag),
                    _ => assign(draft, key, &text(value), &flag),
                })
            };
            match &flag[2..] {
                "on" => comparison.clusters = items(value),
                "provider" => comparison.providers = items(value),
                "tier" => comparison.tiers = items(value),
                "set" => {
                    for (key, value) in pairs(value, &flag)? {
                        self.refuse_twice(&full_key(&key))?;
                        set(&key, &value)?;
                    }
                }
                "usd-per-day" => {
                    let worth = crate::units::dollars(value);
                    comparison.usd_per_day =
                        worth.map_err(|cause| Error::new(cause).at(&flag).usage())?;
                }
                "vary" => {
                    for (key, values) in pairs(value, &flag)? {
                        comparison.vary.push(Axis::new(&key, &items(&values), &flag)?);
                    }
                }
                "gpus" | "topology" if self.given().any(|(other, _)| other == "on") => {
                    let error = Error::new("is also given by --on").remedy("keep one of the two");
                    return Err(error.at(&flag).usage());
                }
                known if LISTS.contains(&known) && !Path::new(&text(value)).exists() => {
                    match &items(value)[..] {
                        [one] => set(known, &one.as_str().into())?,
                        several => lists.push(Axis::new(known, several, &flag)?),
                    }
                }
                known if keys::of_flag(known).is_some() => set(known, value)?,
                other => {
                    let known: Vec<_> = SHORT_NAMES.iter().map(|(short, _)| *short).collect();
                    let known = [&known[..], &["on", "set", "vary", "usd-per-day"]].concat();
                    return Err(names::unknown("flag", other, &known).usage());
                }
            }
        }
        comparison.vary.splice(..0, lists);
        Ok(comparison)
    }

    fn given(&self) -> impl Iterator<Item = (&String, &Value)> {
        self.0.iter().filter(|(_, value)| {
            !value.is_null() && value.as_array().is_none_or(|it| !it.is_empty())
        })
    }

    /// Otherwise either the flag or the `--set` would go unheeded.
    fn refuse_twice(&self, key: &str) -> Result<()> {
        let in_cluster = ["cluster.gpus", "cluster.topology", "cluster.mixed"].contains(&key);
        let sets_it =
            |name: &&String| keys::of_flag(name) == Some(key) || in_cluster && *name == "on";
        self.given().map(|(name, _)| name).find(sets_it).map_or(Ok(()), |name| {
            let cause = format!("is also given by --{}", name.replace('_', "-"));
            Err(Error::new(cause).remedy("keep one of the two").for_key(key).at("--set").usage())
        })
    }
}

/// The dotted key that a name stands for.
pub(super) fn full_key(name: &str) -> String {
    if ["on", CLUSTER].iter().any(|it| names::same(it, name)) {
        CLUSTER.into()
    } else {
        keys::full(name)
    }
}

/// The least that says which key is meant, for a name or a heading.
pub fn short_key(key: &str) -> &str {
    let short = SHORT_NAMES.iter().find(|(_, full)| *full == key);
    let last = key.rsplit('.').next().filter(|last| !["time", "model"].contains(last));
    short.map(|(short, _)| *short).or(last).unwrap_or(key)
}

/// Sets a key from text. A cluster may bring keys of its own, as in `8xb200:precision=nvfp4`.
pub(super) fn assign(draft: &mut Draft, name: &str, text: &str, flag: &str) -> Result<()> {
    let key = full_key(name);
    if key != CLUSTER {
        return draft.set_text(&key, text, flag);
    }
    let (cluster, settings) = split_cluster(text);
    draft.set_cluster(cluster, flag)?;
    settings.into_iter().try_for_each(|(key, text)| draft.set_text(&full_key(key), text, flag))
}

/// A colon with no `=` after it belongs to a path.
pub(super) fn split_cluster(mut text: &str) -> (&str, Vec<(&str, &str)>) {
    let mut settings = Vec::new();
    while let Some((before, value)) = text.rsplit_once('=')
        && let Some((rest, key)) = before.rsplit_once(':')
    {
        settings.push((key, value));
        text = rest;
    }
    settings.reverse();
    (text, settings)
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn items(value: &Value) -> Vec<String> {
    match value {
        Value::Array(list) => list.iter().map(text).collect(),
        one => text(one).split(',').map(str::to_owned).collect(),
    }
}

fn pairs(value: &Value, flag: &str) -> Result<Vec<(String, Value)>> {
    let pair = |item: &Value| {
        let item = text(item);
        let wrong = Error::new(format!("`{item}` has no `=`")).remedy("write it like layout.tp=4");
        let (key, value) = item.split_once('=').ok_or(wrong.at(flag).usage())?;
        Ok((key.into(), value.into()))
    };
    match value {
        Value::Object(table) => Ok(table.clone().into_iter().collect()),
        Value::Array(list) => list.iter().map(pair).collect(),
        one => Ok(vec![pair(one)?]),
    }
}

//! The built-in data files, and users' files of the same form.

use std::path::Path;

use include_dir::{Dir, include_dir};
use serde::de::DeserializeOwned;

use crate::error::Result;
use crate::files::{self, Document};
use crate::names;

static TOPOLOGY_FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/topologies");
static WORKLOAD_FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/workloads");
static MARKET_FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/markets");

pub static GPUS: Shelf = Shelf { kind: "GPU", root: &TOPOLOGY_FILES, folder: "gpus" };
pub static TOPOLOGIES: Shelf = Shelf { kind: "topology", root: &TOPOLOGY_FILES, folder: "nodes" };
pub static MODELS: Shelf = Shelf { kind: "model", root: &WORKLOAD_FILES, folder: "models" };
pub static STACKS: Shelf = Shelf { kind: "stack", root: &WORKLOAD_FILES, folder: "stacks" };
pub static PROVIDERS: Shelf = Shelf { kind: "provider", root: &MARKET_FILES, folder: "providers" };
pub static PROFILES: Shelf = Shelf { kind: "profile", root: &MARKET_FILES, folder: "profiles" };

/// A folder of TOML files of one kind, each named after its entry. Only what is asked for is parsed.
pub struct Shelf {
    kind: &'static str,
    root: &'static Dir<'static>,
    folder: &'static str,
}

impl Shelf {
    fn entries(&self) -> impl Iterator<Item = (&'static str, &'static [u8])> {
        let files = self.root.get_dir(self.folder).into_iter().flat_map(Dir::files);
        files.filter_map(|file| Some((file.path().file_stem()?.to_str()?, file.contents())))
    }

    /// The built-in names, in alphabetical order.
    pub fn names(&self) -> Vec<&'static str> {
        let mut names: Vec<_> = self.entries().map(|(name, _)| name).collect();
        names.sort_unstable();
        names
    }

    pub fn has(&self, name: &str) -> bool {
        self.entries().any(|(known, _)| names::same(known, name))
    }

    /// A built-in entry or a user's file, with the name by which it can be loaded again.
    pub fn load<T: DeserializeOwned>(&self, name: &str) -> Result<(String, T)> {
        if let Some((known, bytes)) = self.entries().find(|(known, _)| names::same(known, name)) {
            return Ok((known.into(), files::parse_toml(known, &String::from_utf8_lossy(bytes))?));
        }
        if self.names_a_file(name) {
            return Ok((name.into(), Document::read(Path::new(name))?.parse()?));
        }
        Err(names::unknown(self.kind, name, &self.names()))
    }

    /// Whether `name` is meant as a path. A built-in name never is.
    pub fn names_a_file(&self, name: &str) -> bool {
        !self.has(name) && looks_like_a_path(name)
    }
}

const ENDINGS: [&str; 3] = [".toml", ".json", ".csv"];

pub fn looks_like_a_path(name: &str) -> bool {
    let lower = name.to_lowercase();
    name.contains(['/', '\\'])
        || ENDINGS.iter().any(|ending| lower.ends_with(ending))
        || Path::new(name).exists()
}

/// What to call an entry in a table. A file goes by its stem, and a `config.json` by its folder.
pub fn short_name(name: &str) -> &str {
    let mut parts = name.rsplit(['/', '\\']).filter(|part| !part.is_empty());
    let last = parts.next().unwrap_or(name);
    let folder = parts.next().filter(|_| last.eq_ignore_ascii_case("config.json"));
    folder.or(ENDINGS.iter().find_map(|ending| last.strip_suffix(ending))).unwrap_or(last)
}

//! The output of nccl-tests, as rows of timed collectives.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{file_name, gpu_name};
use crate::error::{Error, Result, within};
use crate::files::{self, Document};
use crate::hardware::{MAX_GPUS, NetworkKind, NvlinkKind, Topology};
use crate::network::Collective;
use crate::units::Gbps;

/// What the user knows and the output may not say. It overrides the output's GPU and network.
#[derive(Debug, Clone, Default)]
pub struct NcclHints {
    /// The collective of tables that name none; of tables that do, the one to keep.
    pub op: Option<Collective>,
    pub gpu: Option<String>,
    pub gpus: Option<u32>,
    pub gpus_per_node: Option<u32>,
    pub network: Option<NetworkKind>,
    pub network_gbps_per_node: Option<Gbps>,
}

/// One measured collective, under the column names of a table of collectives.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Timing {
    pub id: String,
    pub suite: String,
    pub op: Collective,
    pub gpu: String,
    pub gpus: u32,
    pub gpus_per_node: u32,
    pub intra: String,
    pub p2p: bool,
    /// `none` within one node, and absent where nothing states it.
    pub network: Option<String>,
    pub network_gbps_per_node: Option<f64>,
    pub bytes: u64,
    pub time_us: f64,
    pub busbw_gbs: f64,
    pub source: String,
    pub note: String,
}

/// One run of one test program.
#[derive(Default)]
struct Test {
    line: usize,
    program: Option<String>,
    /// Each rank's host.
    hosts: BTreeMap<u32, String>,
    gpu: Option<String>,
    is_split: bool,
    rows: Vec<Row>,
}

/// The out-of-place half of a line.
struct Row {
    bytes: u64,
    reduces: Option<bool>,
    time_us: f64,
    algbw: f64,
    busbw: f64,
}

/// Reads the output of nccl-tests or rccl-tests; `None` for any other text.
pub fn nccl(name: &str, text: &str, hints: &NcclHints) -> Result<Option<Vec<Timing>>> {
    if text.lines().any(|line| line.trim() == "[[collectives]]") {
        let tree = Document { name: name.into(), text: text.into() }.tree()?;
        return files::from_tree(&tree["collectives"]).map_err(|error| error.at(name));
    }
    let mut text = files::plain(text);
    text.make_ascii_lowercase();
    let tests = tests(name, &text)?;
    if tests.is_empty() {
        return Ok(None);
    }
    let network = hints.network.or_else(|| network(&text));
    let mut timings = Vec::new();
    for test in &tests {
        let rows = test.timings(file_name(name), hints, network);
        timings.extend(rows.map_err(|error| error.at(format!("{name}:{}", test.line)))?);
    }
    if timings.is_empty() {
        let wanted = hints.op.map_or("a collective that runcast models", Collective::name);
        let known: Vec<_> = Collective::ALL.iter().map(|op| op.name()).collect();
        return Err(Error::new(format!("has no table of {wanted}"))
            .remedy(format!("check --op; tables of {} are read", known.join(", ")))
            .at(name));
    }
    Ok(Some(timings))
}

fn tests(name: &str, text: &str) -> Result<Vec<Test>> {
    let mut tests = vec![Test::default()];
    let mut begun = String::new();
    for (index, line) in text.lines().enumerate() {
        let line = std::mem::take(&mut begun) + &without_tags(line);
        // A debug line can break into a row, whose rest then follows on a later line.
        if let Some((before, _)) = line.split_once(" nccl info ").or(line.split_once(" nccl warn "))
        {
            let mut words: Vec<_> = before.split_whitespace().collect();
            words.truncate(words.len().saturating_sub(2));
            if row_start(&words).is_some() && !matches!(row(&words), Ok(Some(_))) {
                begun = words.join(" ") + " ";
                continue;
            }
        }
        let words: Vec<_> = line.split_whitespace().collect();
        let program = words.iter().find_map(|word| word.rsplit('/').next()?.split_once("_perf"));
        let program = program.map(|(program, _)| program).filter(|_| !line.contains("concluded"));
        let is_rank = words.contains(&"rank") && words.contains(&"pid");
        if program.is_some() || is_rank || words.contains(&"nthread") {
            tests
                .extend(tests.last().filter(|test| !test.rows.is_empty()).map(|_| Test::default()));
        }
        let Some(test) = tests.last_mut() else { break };
        test.program = program.map(String::from).or(test.program.take());
        if is_rank {
            test.add_rank(&words);
        } else if let Some(row) = row(&words).map_err(|e| e.at(format!("{name}:{}", index + 1)))? {
            test.line = if test.rows.is_empty() { index + 1 } else { test.line };
            test.rows.push(row);
        }
    }
    tests.retain(|test| !test.rows.is_empty());
    Ok(tests)
}

/// `mpirun --tag-output` puts `[1,0]<stdout>:` before every write, even in the middle of a row.
fn without_tags(line: &str) -> String {
    let pieces = line.split_inclusive("<stdout>:");
    let untagged = |piece| Some(str::strip_suffix(piece, "]<stdout>:")?.rsplit_once('[')?.0);
    pieces.map(|piece| untagged(piece).unwrap_or(piece)).collect::<Vec<_>>().join(" ")
}

/// Where a size, a count and a number type follow each other.
fn row_start(words: &[&str]) -> Option<usize> {
    let types = ["float", "double", "half", "bfloat", "int", "uint", "f8e", "fp8"];
    words.windows(3).position(|three| {
        three[..2].iter().all(|word| word.parse::<u64>().is_ok())
            && types.iter().any(|name| three[2].starts_with(name))
    })
}

/// Columns come and go between releases, but the two bandwidths always have two decimals.
fn row(words: &[&str]) -> Result<Option<Row>> {
    let Some(start) = row_start(words) else { return Ok(None) };
    let rest = &words[start + 3..];
    let reduction = rest.first().filter(|word| word.starts_with(char::is_alphabetic));
    let rest = &rest[usize::from(reduction.is_some())..];
    let number = |word: &str| word.parse::<f64>().ok().filter(|number| number.is_finite());
    let bandwidth =
        |word: &str| number(word).filter(|_| word.find('.') == word.len().checked_sub(3));
    let read = |at: usize| match rest.get(at..)? {
        [time, algbw, busbw, after @ ..] => Some((
            number(time).filter(|time| *time > 0.0)?,
            bandwidth(algbw)?,
            bandwidth(busbw)?,
            after,
        )),
        _ => None,
    };
    let bytes = words[start].parse().unwrap_or(0);
    let Some((time_us, algbw, busbw, after)) = read(1).or_else(|| read(0)).filter(|_| bytes > 0)
    else {
        // An empty message times nothing, and a run that died leaves half a row.
        return if bytes == 0 || rest.len() < 4 {
            Ok(None)
        } else {
            Err(Error::new("has no time and bandwidths").remedy("use the output as it was printed"))
        };
    };
    if after.first().and_then(|wrong| wrong.parse::<u64>().ok()).is_some_and(|wrong| wrong > 0) {
        return Err(Error::new("the test got wrong results, so its times cannot be trusted")
            .remedy("mend the cluster and run it again"));
    }
    Ok(Some(Row { bytes, reduces: reduction.map(|word| *word != "none"), time_us, algbw, busbw }))
}

/// The transport that NCCL chose, where its debug lines say so.
fn network(text: &str) -> Option<NetworkKind> {
    let name = text.split_once("nccl info using network ")?.1.lines().next()?;
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    match () {
        () if has(&["libfabric", "ofi"]) => {
            text.contains("provider is efa").then_some(NetworkKind::Efa)
        }
        () if has(&["tcpx", "fastrak"]) => Some(NetworkKind::Ethernet),
        () if has(&["socket"]) => Some(NetworkKind::Tcp),
        () if has(&["ib"]) && text.contains("/roce") => Some(NetworkKind::Roce),
        () => has(&["ib"]).then_some(NetworkKind::Infiniband),
    }
}

impl Test {
    /// From `Rank 3 Group 0 Pid 17 on node01 device 3 [0x4e] NVIDIA H100 80GB HBM3`.
    fn add_rank(&mut self, words: &[&str]) {
        let from = |label| words.iter().position(|word| *word == label).map(|at| &words[at + 1..]);
        let after = |label| from(label)?.first().copied();
        let rank = after("rank").and_then(|rank| rank.parse().ok());
        self.hosts.extend(rank.zip(after("on").map(String::from)));
        self.is_split |= after("group").is_some_and(|group| group != "0");
        self.gpu = from("device").and_then(|rest| Some(rest.get(2..)?.join(" ")));
    }

    /// `None` for a table that was not asked for.
    fn collective(&self, asked: Option<Collective>, gpus: u32) -> Result<Option<Collective>> {
        let bare = |op: &&Collective| op.name().replace('_', "");
        let named = self.program.as_ref().map(|program| {
            Collective::ALL.iter().find(|op| bare(op) == program.replace('_', "")).copied()
        });
        if named.is_some_and(|named| named.is_none() || asked.is_some() && asked != named) {
            return Ok(None);
        }
        let Some(largest) = self.rows.iter().max_by(|a, b| a.algbw.total_cmp(&b.algbw)) else {
            return Ok(None);
        };
        let fits = |op: &Collective| {
            let reduces = matches!(op, Collective::AllReduce | Collective::ReduceScatter);
            (largest.busbw - largest.algbw * op.bus_factor(gpus)).abs()
                < 0.02 + 0.002 * largest.busbw
                && (*op == Collective::SendRecv
                    || largest.reduces.is_none_or(|does| does == reduces))
        };
        let fitting: Vec<_> = Collective::ALL.iter().copied().filter(fits).collect();
        let names = fitting.iter().map(|op| op.name()).collect::<Vec<_>>().join(" or ");
        match (named.flatten().or(asked), &fitting[..]) {
            (Some(op), _) if fitting.contains(&op) => Ok(Some(op)),
            (None, [only]) if *only != Collective::SendRecv => Ok(Some(*only)),
            (_, []) => Err(Error::new(format!(
                "the bus bandwidths fit no known collective on {gpus} GPUs"
            ))
            .remedy("check that every `Rank` line is there, or give --gpus")),
            (Some(op), _) => Err(Error::new(format!("the table is not one of {op}"))
                .remedy(format!("its bus bandwidths fit {names}"))),
            (None, _) => Err(Error::new("the table does not name its collective")
                .remedy(format!("use `runcast import nccl` with --op; it may be {names}"))),
        }
    }

    fn timings(
        &self,
        file: &str,
        hints: &NcclHints,
        network: Option<NetworkKind>,
    ) -> Result<Vec<Timing>> {
        if self.is_split {
            return Err(Error::new("several groups ran at once and shared the links")
                .remedy("run the test without NCCL_TESTS_SPLIT"));
        }
        let listed = Some(self.hosts.len() as u32).filter(|ranks| *ranks > 0);
        let gpus = hints.gpus.or(listed).ok_or_else(|| {
            Error::new("lists no ranks").remedy("keep the `Rank` lines, or give --gpus and --gpu")
        })?;
        let gpus = within("gpus", gpus, 2..=MAX_GPUS)?;
        let Some(op) = self.collective(hints.op, gpus)? else { return Ok(Vec::new()) };
        let stated = self.gpu.as_deref().unwrap_or_default();
        let known = gpu_name::recognise(stated, None).map(|gpu| gpu.name);
        let (topology, gpu) = Topology::load(hints.gpu.as_deref().or(known).ok_or_else(|| {
            Error::new(format!("the GPU `{stated}` is not known")).remedy("name it with --gpu")
        })?)?;
        let first = self.hosts.values().next();
        let on_first = self.hosts.values().filter(|host| Some(*host) == first).count() as u32;
        let per_node = hints.gpus_per_node.or(listed.and(Some(on_first)));
        let gpus_per_node = within(
            "gpus_per_node",
            per_node.unwrap_or(topology.gpus_per_node.min(gpus)),
            1..=gpus,
        )?;
        let intra = match topology.nvlink.map(|nvlink| nvlink.kind) {
            Some(NvlinkKind::Switch) => "nvswitch".into(),
            Some(NvlinkKind::Mesh) => "nvlink".into(),
            _ => format!("pcie{}", gpu.pcie_generation),
        };
        let rate = hints
            .network_gbps_per_node
            .map(|rate| within("network_gbps_per_node", rate.0, 0.01..=1e6));
        let (network, network_gbps_per_node) = match gpus == gpus_per_node {
            true => (Some("none"), Some(0.0)),
            false => (network.map(NetworkKind::name), rate.transpose()?),
        };
        let suite = crate::catalog::short_name(&format!("./{file}")).to_owned();
        let timing = |row: &Row| Timing {
            id: format!("{suite}.{op}.{gpus}.{}", row.bytes),
            suite: suite.clone(),
            op,
            gpu: gpu.name.clone(),
            gpus,
            gpus_per_node,
            intra: intra.clone(),
            p2p: topology.pcie.peer_to_peer,
            network: network.map(String::from),
            network_gbps_per_node,
            bytes: row.bytes,
            time_us: row.time_us,
            busbw_gbs: row.busbw,
            source: file.into(),
            note: "Out of place; the links inside a node are assumed to be this GPU's usual ones"
                .into(),
        };
        Ok(self.rows.iter().map(timing).collect())
    }
}

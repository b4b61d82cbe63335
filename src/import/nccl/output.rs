//! The lines that nccl-tests prints, among those of NCCL, MPI and Slurm.

use std::collections::BTreeMap;

use crate::error::{Error, Result, within};
use crate::files;
use crate::hardware::NetworkKind;

/// The test programs, without their ending `_perf`.
const PROGRAMS: [&str; 11] = [
    "all_reduce",
    "all_gather",
    "reduce_scatter",
    "alltoall",
    "sendrecv",
    "alltoallv",
    "broadcast",
    "reduce",
    "gather",
    "scatter",
    "hypercube",
];

/// One run of one test program.
#[derive(Default)]
pub struct Test {
    pub line: usize,
    pub program: Option<String>,
    /// Each rank's host, and its device there.
    pub hosts: BTreeMap<u32, (String, String)>,
    pub gpu: Option<String>,
    pub is_split: bool,
    pub rows: Vec<Row>,
}

/// The out-of-place half of a line.
pub struct Row {
    pub bytes: u64,
    pub reduces: Option<bool>,
    pub time_us: f64,
    pub algbw: f64,
    pub busbw: f64,
}

pub fn tests(name: &str, text: &str) -> Result<Vec<Test>> {
    let mut tests = vec![Test::default()];
    let mut begun = String::new();
    for (number, line) in files::short_lines(text) {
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
        let program = program.map(|(program, _)| program);
        let program = program.filter(|name| PROGRAMS.contains(name) && !line.contains("concluded"));
        let is_rank = words.contains(&"rank") && words.contains(&"pid");
        if program.is_some() || is_rank || words.contains(&"nthread") {
            tests
                .extend(tests.last().filter(|test| !test.rows.is_empty()).map(|_| Test::default()));
        }
        let Some(test) = tests.last_mut() else { break };
        test.program = program.map(String::from).or(test.program.take());
        if is_rank {
            test.add_rank(&words);
        } else if let Some(row) = row(&words).map_err(|e| e.at(format!("{name}:{number}")))? {
            test.line = if test.rows.is_empty() { number } else { test.line };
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

/// Older releases print no reduction or no root.
fn row(words: &[&str]) -> Result<Option<Row>> {
    let Some(start) = row_start(words) else { return Ok(None) };
    let mut rest = words[start + 3..].iter().copied().peekable();
    let reduction = rest.next_if(|word| word.starts_with(char::is_alphabetic));
    rest.next_if(|root| ["-1", "0"].contains(root));
    let bytes = words[start].parse().unwrap_or(0);
    // An empty message times nothing, and a run that died leaves half a row.
    let (1.., [time, algbw, busbw, wrong, ..]) = (bytes, &rest.collect::<Vec<_>>()[..]) else {
        return Ok(None);
    };
    let number =
        |key, word: &str, least| within(key, word.parse().unwrap_or(f64::NAN), least..=1e12);
    let time_us = number("time", time, 0.001)?;
    let (algbw, busbw) = (number("algbw", algbw, 0.0)?, number("busbw", busbw, 0.0)?);
    if wrong.parse::<u64>().is_ok_and(|wrong| wrong > 0) {
        return Err(Error::new("the test got wrong results, so its times cannot be trusted")
            .remedy("mend the cluster and run it again"));
    }
    Ok(Some(Row { bytes, reduces: reduction.map(|word| word != "none"), time_us, algbw, busbw }))
}

/// The transport that NCCL chose, where its debug lines say so.
pub fn network(text: &str) -> Option<NetworkKind> {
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
        let device = from("device").and_then(|rest| Some(rest.get(..2)?.concat()));
        self.hosts.extend(rank.zip(after("on").map(String::from).zip(device)));
        self.is_split |= after("group").is_some_and(|group| group != "0");
        self.gpu = from("device").and_then(|rest| Some(rest.get(2..)?.join(" ")));
    }
}

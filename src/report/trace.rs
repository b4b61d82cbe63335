//! One step's timeline in the Trace Event format, which Perfetto opens.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde_json::json;

use crate::step::{Activity, Span};
use crate::units::Time;

/// Each rank is a process. Spans of a thread may not overlap, so concurrent transfers get more threads.
pub fn write_trace(spans: &[Span], mut output: impl Write) -> io::Result<()> {
    let mut ordered: Vec<_> = spans.iter().collect();
    ordered.sort_by_key(|span| (span.rank, span.start));
    let mut threads: BTreeMap<u32, Vec<(&str, Time)>> = BTreeMap::new();
    let mut separator = "";
    output.write_all(b"{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n")?;
    let mut emit = |event: serde_json::Value| {
        write!(output, "{}{event}", std::mem::replace(&mut separator, ",\n"))
    };
    for span in ordered {
        // Perfetto hides process and thread 0, which it takes for the idle task.
        let (pid, lanes) = (span.rank + 1, threads.entry(span.rank).or_default());
        let stream =
            if span.activity == Activity::Optimizer { Activity::Compute } else { span.activity }
                .title();
        if lanes.is_empty() {
            let name = format!("rank {} (stage {})", span.rank, span.stage);
            emit(json!({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}))?;
        }
        let free = lanes.iter().position(|&(name, end)| name == stream && end <= span.start);
        let lane = free.unwrap_or(lanes.len());
        if free.is_none() {
            lanes.push((stream, Time::ZERO));
            emit(
                json!({"ph": "M", "name": "thread_name", "pid": pid, "tid": lane + 1, "args": {"name": stream}}),
            )?;
        }
        lanes[lane].1 = span.start + span.duration;
        let [ts, dur] = [span.start, span.duration].map(|time| time.nanos() as f64 / 1e3);
        emit(
            json!({"ph": "X", "name": span.name, "cat": stream, "pid": pid, "tid": lane + 1, "ts": ts, "dur": dur}),
        )?;
    }
    output.write_all(b"\n]}\n")
}

use runcast::import::history;
use runcast::units::Time;

use crate::common::number;
use crate::{assert_says, example, with_input};

fn ticks(text: &str) -> (f64, Vec<u32>) {
    let trace = history("input", text, None).unwrap().trace;
    (trace.tick.secs(), trace.nodes)
}

#[test]
fn adds_and_removes_become_counts() {
    let log = "0,add,a\n0,add,b\n60000,remove,a\n60000,remove,a\n180000,add,c\n240000,remove,c";
    assert_eq!(ticks(log), (60.0, vec![2, 1, 1, 2]));
}

#[test]
fn a_node_that_is_only_removed_was_there_from_the_start() {
    assert_eq!(ticks("time_h,event,node\n0,add,a\n1,remove,b\n2,remove,a"), (3600.0, vec![2, 1]));
}

#[test]
fn timed_counts_read_alike_in_any_spelling_and_order() {
    for table in [
        "timestamp,nodes\n2026-11-13T10:00:00Z,4\n2026-11-13T11:00:00Z,0\n2026-11-13T12:00:00Z,2",
        "Zone A\nAvailable;Date\n2;13.11.2026 12:00\n4;13.11.2026 10:00\n0;13.11.2026 11:00",
        "11/13/2026 10:00 AM,4\n11/13/2026 11:00 AM,0\n11/13/2026 12:00 PM,2",
        "time,count\n1794564000,4.0\n1794567600,0.0\n1794571200,2.0",
        "minutes,available_gpus,requested_nodes,nodes\n0,32,4,4\n60,0,4,0\n120,16,4,2",
        "minutes,instances\n0,4\n60,0\n120,2",
    ] {
        assert_eq!(ticks(table), (3600.0, vec![4, 0, 2]), "{table}");
    }
}

#[test]
fn a_long_history_gets_longer_ticks_and_keeps_a_short_loss() {
    let trace = history("input", "time_s,nodes\n0,4\n5,0\n6,4\n99999999,4", None).unwrap().trace;
    assert!(trace.nodes.len() <= 1_000_000 && trace.tick > Time::from_secs(6.0));
    assert_eq!(trace.nodes[..2], [0, 4]);
}

#[test]
fn what_could_be_read_in_two_ways_is_refused() {
    let zoned = "time_h,zone,nodes\n0,a,1\n0,b,2\n1,a,0\n1,b,3";
    assert_eq!(history("input", zoned, Some("B")).unwrap().trace.nodes, [2, 3]);
    for (table, cause) in [
        (zoned, "several zones: a, b"),
        ("time_h,preempted_nodes\n0,4\n1,0", "available_nodes"),
        ("time,nodes\n0,4\n60,0", "without a unit"),
        ("time,nodes\n01/02/2026,4\n01/03/2026,0", "the day or the month"),
        ("time_h,nodes\n0,4\n0,3\n1,2", "input:3: gives a second count"),
        ("time_h,nodes\n0,4\n1,-2", "input:3: nodes"),
    ] {
        assert_says(&with_input(table).error("import trace input", 1), cause);
    }
}

#[test]
fn a_history_is_summarised_fitted_and_replayed() {
    let folder = with_input(example("capacity.csv"));
    let found = folder.json("import trace input --nodes 4");
    assert_eq!([number(&found, "hours"), number(&found, "most_nodes")], [24.0, 4.0]);
    assert!((number(&found, "availability") - 17.0 / 24.0).abs() < 0.01);
    folder.text("import trace input --nodes 4 -o profile.toml");
    assert!(folder.read("profile.toml").len() < 2048);
    let job =
        "run --model llama3-8b --tokens 10B --on 32xh100 --provider aws --tier spot --trials 50";
    for capacity in [
        "fitted --set market.capacity.profile=profile.toml",
        "trace --set market.capacity.trace=input",
    ] {
        let result = folder.result(&format!("{job} --set market.capacity.model={capacity}"));
        assert!(number(&result, "preemptions.mean") > 1.0, "{capacity}");
    }
}

use crate::assert_rising;
use crate::common::{Folder, number};

fn collective(flags: &str) -> serde_json::Value {
    Folder::new().result(&format!("collective {flags}"))
}

#[test]
fn the_algorithm_follows_the_size_and_the_fabric() {
    let cases = [
        ("--bytes 1KiB --on 8xh100", "ring"),
        ("--bytes 1GiB --on 8xh100", "in-switch"),
        ("--bytes 1GiB --on 8xa100", "ring"),
        ("--bytes 1KiB --on 1024xh100", "tree"),
        ("--bytes 4GiB --on 16xh100", "hierarchical"),
        ("--bytes 1GiB --on 64xh100 --op all_gather", "ring"),
        ("--bytes 1GiB --on 64xh100 --op all-to-all", "direct"),
    ];
    for (flags, algorithm) in cases {
        assert_eq!(collective(flags)["predicted_algorithm"], algorithm, "{flags}");
    }
}

#[test]
fn a_ring_uses_all_nics_and_an_all_to_all_one_each() {
    let rate = |op| {
        number(
            &collective(&format!("--op {op} --bytes 16GiB --on 128xh100")),
            "predicted_busbw_gbs",
        )
    };
    assert_rising(&[40.0, rate("all_to_all"), 55.0, 300.0, rate("all_gather"), 400.0]);
}

#[test]
fn nvlink_spans_a_rack_of_gb200() {
    let micros = |on| {
        number(&collective(&format!("--op all_to_all --bytes 1GiB --on {on}")), "predicted_time_us")
    };
    assert_rising(&[micros("72xgb200"), micros("72xb200") / 5.0]);
}

#[test]
fn a_bad_row_keeps_its_place() {
    let folder = Folder::new();
    folder.write("t.csv", "op,gpu,gpus,bytes\nall_reduce,h100-sxm,8,1024\nbroadcast,h100-sxm,8,1024\nsend_recv,b200,2,1MiB\n");
    let rows = folder.csv("collective t.csv");
    let predicted: Vec<_> = rows.iter().map(|row| !row["predicted_time_us"].is_empty()).collect();
    assert_eq!(predicted, [true, false, true]);
    assert!(rows[1]["reason"].contains("unknown collective `broadcast`"));
}

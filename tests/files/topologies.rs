use serde_json::{Value, json};

use crate::common::number;
use crate::{assert_says, example, with_input};

fn imported(text: &str, gpu: &str) -> Value {
    with_input(text).json(&format!("import topology input --gpu {gpu}"))
}

/// A matrix with `route(a, b)` between each two GPUs.
fn matrix(gpus: usize, route: impl Fn(usize, usize) -> &'static str) -> String {
    let header: String = (0..gpus).map(|gpu| format!("  GPU{gpu}")).collect();
    let cells = |a| (0..gpus).map(|b| if a == b { "X" } else { route(a, b) }).collect::<Vec<_>>();
    let rows: String =
        (0..gpus).map(|a| format!("GPU{a}  {}  0-7  0\n", cells(a).join("  "))).collect();
    format!("[4m{header}  CPU Affinity[0m\n{rows}")
}

#[test]
fn a_matrix_gives_links_switches_and_near_nics() {
    let found = imported(&example("topo.txt"), "h100-sxm");
    assert_eq!(found["nvlink_islands"], json!([4]));
    assert_eq!(found["nvlink"]["kind"], "mesh");
    assert_eq!(number(&found, "nvlink.gb_per_s"), 3.0 * 6.0 * 25.0);
    assert_eq!([&found["pcie"]["gpus_per_switch"], &found["network"]["nics_per_node"]], [2, 2]);
    assert!(found["assumed"].as_array().unwrap().contains(&json!("network.gbps_per_node")));
    assert!(found["nodes"].is_null());
}

#[test]
fn the_same_letters_mean_a_switch_or_a_bridge() {
    let switched = imported(&matrix(8, |_, _| "NV12"), "a100");
    assert_eq!(switched["nvlink"]["kind"], "nvswitch");
    let bridged =
        imported(&matrix(4, |a, b| if a / 2 == b / 2 { "NV12" } else { "SYS" }), "a100-pcie");
    assert_eq!(bridged["nvlink"]["kind"], "bridge");
    assert_eq!(bridged["nvlink_islands"], json!([2, 2]));
    assert_eq!(switched["nvlink"]["gb_per_s"], bridged["nvlink"]["gb_per_s"]);
}

#[test]
fn an_island_need_not_be_fully_connected() {
    let ring = matrix(6, |a, b| if [1, 5].contains(&a.abs_diff(b)) { "NV2" } else { "SYS" });
    assert_eq!(imported(&ring, "v100")["nvlink_islands"], json!([6]));
}

#[test]
fn uneven_islands_are_reported_and_not_relied_on() {
    let found = imported(&matrix(3, |a, b| if a + b == 1 { "NV4" } else { "PHB" }), "rtx-3090");
    assert_eq!(found["nvlink_islands"], json!([2, 1]));
    assert!(found["nvlink"].is_null());
}

#[test]
fn links_that_the_named_gpu_lacks_are_pointed_out() {
    assert_says(&imported(&matrix(8, |_, _| "NV18"), "a100")["notes"].to_string(), "check --gpu");
}

#[test]
fn a_paste_that_lost_gpus_is_refused() {
    let cut: Vec<_> = matrix(8, |_, _| "NV18").lines().take(5).map(String::from).collect();
    let message = with_input(cut.join("\n")).error("import topology input --gpu h100", 1);
    assert_says(&message, "input:5: has rows for only 4 of its 8 GPUs");
}

#[test]
fn a_matrix_of_peer_access_above_it_does_no_harm() {
    let pasted = matrix(4, |_, _| "OK") + &example("topo.txt");
    assert_eq!(imported(&pasted, "h100"), imported(&example("topo.txt"), "h100"));
}

#[test]
fn a_grace_machine_s_nics_count_though_none_is_near() {
    let tray = matrix(4, |_, _| "NV18").replace("  0-7", &"  SYS".repeat(6));
    let network = |gpu| imported(&tray, gpu)["network"].clone();
    assert_eq!(network("gb200")["nics_per_node"], 4);
    assert_eq!(network("gb200")["gbps_per_node"], 1600.0);
    assert_eq!(network("b200")["nics_per_node"], 1);
}

#[test]
fn an_nccl_dump_gives_the_rate_of_every_port() {
    let found = imported(&example("nccl-topology.xml"), "a100-pcie");
    assert_eq!(found["nvlink_islands"], json!([2]));
    assert_eq!(number(&found, "network.gbps_per_node"), 100.0);
    assert_eq!([&found["network"]["nics_per_node"], &found["pcie"]["generation"]], [1, 3]);
}

#[test]
fn hints_without_gpu_elements_say_nothing_of_nvlink() {
    let hints = format!("<system><cpu>{}</cpu></system>", r#"<pci class="0x030200"/>"#.repeat(8));
    let found = imported(&hints, "h100");
    assert_eq!(found["nvlink_islands"], json!([8]));
    assert!(found["assumed"].as_array().unwrap().contains(&json!("nvlink.kind")));
}

#[test]
fn a_dump_of_a_whole_rack_gives_one_machine() {
    let gpu = r#"<pci class="0x030200"><gpu><nvlink count="18" tclass="0x068000"/></gpu></pci>"#;
    let host = |hash| format!(r#"<cpu host_hash="{hash}">{}</cpu>"#, gpu.repeat(4));
    let found = imported(&format!("<system>{}{}</system>", host("0xa"), host("0xb")), "gb200");
    assert_eq!([&found["gpus_per_node"], &found["nvlink"]["gpus"]], [4, 72]);
}

#[test]
fn slurm_blocks_are_nvlink_domains_where_nvlink_spans_nodes() {
    let blocks =
        "BlockName=a Nodes=n[01-09]\nblockname=b \\\n  NODES=n[10-18] # rack b\nBlockSizes=9";
    let found = imported(blocks, "gb200");
    assert_eq!([&found["nodes"], &found["nvlink"]["gpus"]], [18, 36]);
    assert_eq!(imported(blocks, "h100")["network"]["nodes_per_leaf"], 9);
}

#[test]
fn scontrol_s_groups_of_groups_add_no_nodes() {
    for shown in [
        "BlockName=a BlockIndex=0 Nodes=n[1-4] BlockSize=4\nBlockName=b BlockIndex=1 Nodes=n[5-8]
        AggregatedBlock=a,b BlockIndex=2 Nodes=n[1-8] BlockSize=8",
        "SwitchName=a Level=0 Nodes=n[1-4]\nSwitchName=b Level=0 Nodes=n[5-8]
        SwitchName=top Level=1 Nodes=n[1-8] Switches=a,b",
    ] {
        let found = imported(shown, "h100");
        assert_eq!([&found["nodes"], &found["network"]["nodes_per_leaf"]], [8, 4], "{shown}");
    }
}

#[test]
fn limits_are_named_at_once() {
    for (text, cause) in [
        ("SwitchName=s Nodes=n[0-99999]x[0-99999]".to_owned(), "limit of 1000000 names"),
        ("SwitchName=s Switches=t".to_owned(), "`t` is not defined"),
        (format!("<system>{}", "<pci>".repeat(200_000)), "XML nodes"),
    ] {
        assert_says(&with_input(text).error("import topology input --gpu h100", 1), cause);
    }
}

#[test]
fn a_machine_and_its_site_make_one_file_that_limits_the_cluster() {
    let folder = with_input(example("topo.txt"));
    folder.write("site.conf", example("topology.conf"));
    folder.text("import topology input site.conf --gpu h100 --network-gbps 400 -o site.toml");
    let file = folder.read("site.toml");
    assert!(file.lines().any(|line| line.starts_with("nodes = 12") && line.ends_with("# read")));
    let result = folder.result("step --model llama3-8b --on 16xsite.toml");
    assert_eq!(number(&result, "scenario.cluster.network_gbps_per_node"), 400.0);
    assert_says(&folder.error("step --model llama3-8b --on 64xsite.toml", 2), "to 48");
}

//! The data folders are embedded in the binary, so a change to them must rebuild it.

fn main() {
    for folder in ["topologies", "workloads", "markets"] {
        println!("cargo::rerun-if-changed={folder}");
    }
}

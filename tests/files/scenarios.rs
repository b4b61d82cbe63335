use serde_json::Value;

use crate::common::Folder;
use crate::{assert_says, with_input};

const JOB: &str = "--model llama3-8b --tokens 1B --trials 10 --set cluster.topology=h100";

/// Every dotted key under `schema` that holds a value.
fn keys(root: &Value, schema: &Value, path: &str, found: &mut Vec<String>) {
    let target = |name: &str| root.pointer(&name[1..]).unwrap();
    let alternatives = ["anyOf", "allOf"].iter().filter_map(|key| schema[key].as_array()).flatten();
    let inner = schema["$ref"].as_str().map(target).into_iter().chain(schema.get("items"));
    let before = found.len();
    alternatives
        .chain(inner)
        .filter(|inner| inner["type"] != "null")
        .for_each(|inner| keys(root, inner, path, found));
    for (key, inner) in schema["properties"].as_object().into_iter().flatten() {
        keys(root, inner, format!("{path}.{key}").trim_start_matches('.'), found);
    }
    if found.len() == before {
        found.push(path.into());
    }
}

fn all_keys() -> Vec<String> {
    let schema: Value = serde_json::from_str(&Folder::new().text("schema")).unwrap();
    let mut found = Vec::new();
    keys(&schema, &schema, "", &mut found);
    found.dedup();
    assert!(found.contains(&"market.capacity.trace".into()));
    found
}

#[test]
fn the_reference_names_every_key_of_the_schema() {
    let page = include_str!("../../docs/scenario.md");
    let (mut section, mut named) = (String::new(), Vec::new());
    for line in page.lines() {
        if let Some(title) = line.strip_prefix("## ") {
            section =
                title.strip_prefix("`[").map_or(String::new(), |name| name.replace("]`", "."));
        }
        let first_cell = line.strip_prefix("| `").and_then(|row| row.split(" |").next());
        let names = first_cell.into_iter().flat_map(|cell| cell.split('`').step_by(2));
        named.extend(names.filter(|name| !name.is_empty()).map(|name| format!("{section}{name}")));
    }
    let keys = all_keys();
    let missing: Vec<_> = keys.iter().filter(|key| !named.contains(key)).collect();
    let gone: Vec<_> = named.iter().filter(|key| !keys.contains(key)).collect();
    assert!(
        missing.is_empty() && gone.is_empty(),
        "docs/scenario.md lacks {missing:?} and has {gone:?}"
    );
}

#[test]
fn the_starter_runs_and_is_never_written_over_a_file() {
    let folder = Folder::new();
    folder.text("init first.toml");
    assert_eq!(folder.result("run first.toml --trials 10")["feasible"], true);
    assert_says(&folder.error("init first.toml", 1), "exists already");
}

#[test]
fn the_starter_runs_with_every_suggestion_taken() {
    let starter = Folder::new().text("init");
    let is_setting = |line: &&str| line.split_whitespace().nth(1) == Some("=");
    let taken =
        starter.lines().map(|line| line.strip_prefix("# ").filter(is_setting).unwrap_or(line));
    let taken = taken.collect::<Vec<_>>().join("\n");
    assert_ne!(taken.trim(), starter.trim());
    assert_eq!(with_input(taken).result("run input --trials 10")["feasible"], true);
}

#[test]
fn completions_know_the_commands() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        assert_says(&Folder::new().text(&format!("completions {shell}")), "network-gbps");
    }
}

#[test]
fn a_count_may_be_written_as_a_float_or_in_quotes() {
    for text in [r#"{"cluster": {"gpus": 16.0}}"#, "[Cluster]\rGPUs\u{a0}= \"16\"\r"] {
        assert_eq!(
            with_input(text).result(&format!("run input {JOB}"))["scenario"]["cluster"]["gpus"],
            16
        );
    }
}

#[test]
fn a_wrong_document_names_its_line_and_cause() {
    let deep = format!("{{\"name\": {}", "[".repeat(100_000));
    for (text, cause) in [
        ("{\"cluster\": {\"gpus\": 8,\n\"gpus\": 16}}", "input:2: `gpus` is given twice"),
        ("{\"cluster\": {\n\n\"gpus\": 0}}", "input:3: cluster.gpus"),
        ("[cluster]\ngpus = 8.5", "input:2: cluster.gpus"),
        ("// mine\n{}", "no comment"),
        ("\n", "is empty"),
        (&deep, "recursion limit"),
        (&format!("name = {}", "[".repeat(100_000)), "input:1"),
    ] {
        assert_says(&with_input(text).error(&format!("run input {JOB}"), 1), cause);
    }
}

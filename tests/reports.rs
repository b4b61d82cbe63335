//! The files that analysts get. `python/tests` opens the reports in a browser.

mod common;

use common::{Folder, assert_near, number, rows};

const SPOT: &str =
    "--model llama3-8b --tokens 1B --provider coreweave --tier spot --set step.time=20s";

#[test]
fn percentiles_agree_with_the_summary() {
    let folder = Folder::new();
    let result = folder.result(&format!("run {SPOT} --on 8xh100 --percentiles-csv p.csv"));
    let table = rows(&folder.read("p.csv"));
    assert_eq!(table.len(), 99);
    for (percentile, column) in [(5, "wall_clock_h"), (50, "cost_usd"), (99, "wall_clock_h")] {
        let row = &table[percentile - 1];
        assert_eq!(row["percentile"], percentile.to_string());
        let summary = number(&result, &format!("{column}.p{percentile}"));
        assert_near(row[column].parse().unwrap(), summary, 1e-12);
    }
}

#[test]
fn percentiles_among_unfinished_trials_are_empty() {
    let folder = Folder::new();
    let run = format!("run {SPOT} --on 8xh100 --trials 500");
    let median = number(&folder.result(&run), "wall_clock_h.p50");
    let horizon = 1.001 * median;
    folder.text(&format!("{run} --set goal.horizon={horizon}h --percentiles-csv p.csv"));
    let table = rows(&folder.read("p.csv"));
    assert!(!table[9]["cost_usd"].is_empty() && table[98]["cost_usd"].is_empty());
}

#[test]
fn the_parts_of_a_trial_add_up_to_its_hours_and_its_bill() {
    let folder = Folder::new();
    folder.text(&format!("compare {SPOT} --on 8xh100,8xb200 --trials 1500 --trials-csv t.csv"));
    let table = rows(&folder.read("t.csv"));
    assert_eq!(table.len(), 3000);
    for (index, row) in table.iter().enumerate() {
        assert_eq!(row["trial"], (index % 1500).to_string());
        for (unit, total) in [("_h", "wall_clock_h"), ("_usd", "cost_usd")] {
            let parts = row.iter().filter(|(name, _)| name.ends_with(unit) && *name != total);
            let sum = parts.map(|(_, cell)| cell.parse::<f64>().unwrap()).sum();
            assert_near(sum, row[total].parse().unwrap(), 1e-9);
        }
    }
}

#[test]
fn decimal_commas_change_the_marks_and_nothing_else() {
    let folder = Folder::new();
    let run = format!("run {SPOT} --on 8xh100 --trials 20 --set 'name=v1.5; a, b' --format csv");
    let plain = [folder.text(&format!("{run} --trials-csv t.csv")), folder.read("t.csv")];
    let marked =
        [folder.text(&format!("{run} --trials-csv t.csv --decimal-comma")), folder.read("t.csv")];
    let cells = |text: &str, delimiter| -> Vec<String> {
        let mut reader = csv::ReaderBuilder::new();
        let reader = reader.delimiter(delimiter).has_headers(false).from_reader(text.as_bytes());
        reader.into_deserialize::<Vec<String>>().flat_map(Result::unwrap).collect()
    };
    for (plain, marked) in plain.iter().zip(&marked) {
        let convert =
            |cell: String| if cell.parse::<f64>().is_ok() { cell.replace('.', ",") } else { cell };
        let expected: Vec<_> = cells(plain, b',').into_iter().map(convert).collect();
        assert!(expected.contains(&"v1.5; a, b".into()));
        assert_eq!(cells(marked, b';'), expected);
    }
}

#[test]
fn a_name_never_becomes_a_formula() {
    let folder = Folder::new();
    let files = "--trials-csv t.csv --percentiles-csv p.csv --format csv";
    let printed =
        folder.text(&format!("run {SPOT} --on 8xh100 --trials 5 --set name==1+1 {files}"));
    for text in [printed, folder.read("t.csv"), folder.read("p.csv")] {
        assert_eq!(rows(&text)[0]["name"], "'=1+1");
    }
}

#[test]
fn outputs_that_make_no_sense_are_refused() {
    let folder = Folder::new();
    let run = format!("run {SPOT} --on 8xh100");
    assert!(folder.error(&format!("{run} --decimal-comma"), 2).contains("add --format csv"));
    assert!(folder.error(&format!("{run} --html a --trials-csv ./a"), 2).contains("two outputs"));
    assert!(folder.error(&format!("{run} --html no/r.html"), 1).contains("cannot be written"));
}

#[cfg(unix)]
#[test]
fn one_row_more_than_excel_opens_gets_a_warning() {
    let warning = |trials: u32| {
        let run = "run --model llama3-8b --tokens 10M --on 8xh100 --set step.time=1s";
        let output = Folder::new().run(&format!("{run} --trials {trials} --trials-csv /dev/null"));
        assert!(output.status.success());
        String::from_utf8(output.stderr).unwrap()
    };
    assert_eq!(warning(1000), "");
    assert!(
        warning(1 << 20).contains("has 1,048,577 rows, and Excel opens only the first 1,048,576")
    );
}

#[test]
fn a_report_does_not_grow_with_the_trials_or_depend_on_the_threads() {
    let folder = Folder::new();
    let report = |flags: &str| {
        folder.text(&format!("compare {SPOT} --on 8xh100,8xb200 --html r.html {flags}"));
        folder.read("r.html").replace(flags, "")
    };
    let few = report("--trials 2000 --threads 1");
    assert!(few == report("--trials 2000 --threads 2"));
    assert!(report("--trials 100000").len().abs_diff(few.len()) < 40_000);
}

#[test]
fn a_sweeps_files_are_those_of_its_shards_in_order() {
    let folder = Folder::new();
    let files = |shard: &str| {
        let sweep = format!("sweep {SPOT} --on 8xh100 --vary gpus=8,16,32 --trials 30 {shard}");
        folder.text(&format!("{sweep} --trials-csv t.csv --percentiles-csv p.csv --html r.html"));
        ["t.csv", "p.csv"].map(|name| rows(&folder.read(name)))
    };
    let shards = ["--shard 1/4", "--shard 2/4", "--shard 3/4", "--shard 4/4"].map(files);
    for (table, whole) in files("").into_iter().enumerate() {
        assert_eq!(whole.last().unwrap()["cluster.gpus"], "32");
        assert_eq!(whole, shards.iter().flat_map(|shard| shard[table].clone()).collect::<Vec<_>>());
    }
}

#[test]
fn a_failed_sweep_leaves_its_files_as_they_were() {
    let folder = Folder::new();
    folder.write("t.csv", "kept");
    folder.error(&format!("sweep {SPOT} --on 8xh100,8xh1000 --trials-csv t.csv"), 2);
    assert_eq!(folder.read("t.csv"), "kept");
}

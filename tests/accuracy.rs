//! The step model against measurements: its built-in fit, its intervals, and pilots.

mod common;

use common::{Folder, assert_near, number, rows};
use serde_json::Value;

const RUNS: &str = include_str!("../calibration/runs.csv");
const COLLECTIVES: &str = include_str!("../calibration/collectives.csv");
const LEFT_OUT: &str = include_str!("../calibration/left-out.csv");

const HEADER: &str =
    "model,gpu,gpus,seq_len,global_batch,tp,pp,cp,micro_batch,recompute,step_time_s";
const JOB: &str = "--model llama3-8b --seq-len 8192 --set workload.global_batch=128 --set layout.tp=2 \
    --set layout.pp=1 --set layout.cp=1 --set layout.micro_batch=1 --set layout.recompute=none";

fn tables() -> Folder {
    let folder = Folder::new();
    folder.write("runs.csv", RUNS);
    folder.write("collectives.csv", COLLECTIVES);
    folder
}

fn step(folder: &Folder, flags: &str) -> Value {
    folder.result(&format!("step {JOB} {flags}"))["step"].take()
}

fn width(step: &Value) -> f64 {
    (number(step, "time_p95_s") / number(step, "time_p5_s")).ln()
}

/// A folder with a pilot of `JOB` on 8xH100 that took `ratio` times the simulated step.
fn with_pilot(ratio: f64) -> (Folder, f64) {
    let folder = Folder::new();
    let seconds = ratio * number(&step(&folder, "--on 8xh100"), "time_s");
    folder.write(
        "pilot.csv",
        format!("{HEADER}\nllama3-8b,h100-sxm,8,8192,128,2,1,1,1,none,{seconds}\n"),
    );
    (folder, seconds)
}

#[test]
fn accuracy_on_the_measured_runs_does_not_regress() {
    let answer = tables().json("predict runs.csv");
    assert!(number(&answer, "time_error.error") < 0.045, "{}", answer["time_error"]);
    assert!((0.85..=0.97).contains(&number(&answer, "covered")), "{}", answer["covered"]);
    assert!(number(&answer, "memory_error") < 0.04, "{}", answer["memory_error"]);
    for (fits, least) in [(true, 0.97), (false, 0.88)] {
        let rows: Vec<_> = answer["results"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|row| row["fits"] == fits)
            .collect();
        let right = rows.iter().filter(|row| row["predicted_fits"] == fits).count();
        assert!(right as f64 >= least * rows.len() as f64, "{right} of {}", rows.len());
    }
}

#[test]
fn accuracy_on_the_measured_collectives_does_not_regress() {
    assert!(number(&tables().json("collective collectives.csv"), "time_error.error") < 0.15);
}

#[test]
fn one_command_reproduces_the_built_in_fit_and_its_left_out_errors() {
    let folder = tables();
    folder.text(
        "calibrate --from-priors runs.csv collectives.csv -o fit.toml --left-out-csv left-out.csv",
    );
    let times = |flags| {
        folder
            .csv(&format!("predict runs.csv {flags}"))
            .into_iter()
            .map(|row| row["predicted_p95_s"].parse::<f64>().unwrap())
    };
    times("--pilot fit.toml")
        .zip(times(""))
        .for_each(|(fresh, built_in)| assert_near(fresh, built_in, 0.02));

    for (fold, most) in [("suite", 0.095), ("model", 0.105)] {
        let mean_error = |table: &str| {
            let mut families = std::collections::BTreeMap::<String, Vec<f64>>::new();
            for row in rows(table) {
                let [predicted, measured] = [&format!("left_out_s.{fold}"), "measured_s"]
                    .map(|column| row[column].parse::<f64>().unwrap());
                families
                    .entry(row["family"].clone())
                    .or_default()
                    .push((predicted / measured - 1.0).abs());
            }
            families
                .values()
                .map(|errors| errors.iter().sum::<f64>() / errors.len() as f64)
                .sum::<f64>()
                / families.len() as f64
        };
        let fresh = mean_error(&folder.read("left-out.csv"));
        assert!(fresh < most, "{fold}: {fresh}");
        assert_near(fresh, mean_error(LEFT_OUT), 0.03);
    }
}

#[test]
fn predict_runs_the_same_simulation_as_step() {
    let (folder, seconds) = with_pilot(1.0);
    assert_near(
        number(&folder.result("predict pilot.csv"), "predicted_step_time_s"),
        seconds,
        1e-12,
    );
}

#[test]
fn an_impossible_row_keeps_its_place_with_a_reason() {
    let folder = Folder::new();
    folder.write("t.csv", "model,gpu,gpus,precision\nllama3-8b,a100-sxm-80gb,8,fp8\nlama3-8b,b200,8,\nllama3-8b,b200,8,\nllama3-70b,b200,1,\n");
    let rows = folder.csv("predict t.csv");
    assert_eq!(
        rows.iter().map(|row| &*row["predicted_fits"]).collect::<Vec<_>>(),
        ["false", "false", "true", "false"]
    );
    assert!(rows[0]["reason"].contains("has no fp8") && rows[1]["reason"].contains("`llama3-8b`"));
    assert!(
        rows[3]["reason"].contains("does not fit") && !rows[3]["predicted_step_time_s"].is_empty()
    );
}

#[test]
fn thin_evidence_widens_the_interval_and_says_so() {
    let folder = Folder::new();
    let result = |flags| folder.result(&format!("step {flags}"));
    let dense = result("--model llama3-8b --on 64xh100");
    let (experts, unmeasured) =
        (result("--model mixtral-8x7b --on 64xh100"), result("--model llama3-8b --on 64xmi300x"));
    assert!(
        width(&experts["step"]) > width(&dense["step"])
            && width(&unmeasured["step"]) > width(&dense["step"])
    );
    assert!(unmeasured["assumptions"].to_string().contains("No measured run"));
    // Megatron was measured on A100 until 2023.
    let on_a100 = |year| width(&step(&folder, &format!("--on 64xa100 --set workload.year={year}")));
    assert!(on_a100(2026) > on_a100(2023));
}

#[test]
fn a_pilot_corrects_other_sizes_strongly_and_other_gpus_weakly() {
    let (folder, seconds) = with_pilot(1.12);
    assert_near(number(&step(&folder, "--on 8xh100 --pilot pilot.csv"), "time_s"), seconds, 0.003);
    let change = |on| {
        let (before, after) = (
            step(&folder, &format!("--on {on}")),
            step(&folder, &format!("--on {on} --pilot pilot.csv")),
        );
        (number(&after, "time_s") / number(&before, "time_s"), width(&after) / width(&before))
    };
    let (larger, other) = (change("32xh100"), change("8xb200"));
    assert!(larger.0 > 1.10 && larger.1 < 0.5, "{larger:?}");
    assert!(other.0 > 1.0 && other.0 < larger.0 && other.1 > larger.1, "{other:?}");
}

#[test]
fn a_saved_calibration_does_what_its_pilot_did() {
    let (folder, _) = with_pilot(1.3);
    folder.text("calibrate pilot.csv -o saved.toml");
    assert_eq!(
        step(&folder, "--on 16xh100 --pilot saved.toml"),
        step(&folder, "--on 16xh100 --pilot pilot.csv")
    );
}

#[test]
fn a_pilot_that_contradicts_physics_is_refused() {
    for (ratio, cause) in [(0.2, "of the GPUs' peak arithmetic"), (1000.0, "times the simulated")] {
        let message =
            with_pilot(ratio).0.error(&format!("step {JOB} --on 8xh100 --pilot pilot.csv"), 1);
        assert!(message.contains("pilot.csv:2") && message.contains(cause), "{message}");
    }
}

#[test]
fn a_training_log_is_a_pilot_of_the_job_asked_about() {
    let folder = Folder::new();
    let line = |n| {
        format!(
            " iteration {n}/ 100 | consumed samples: {} | elapsed time per iteration (ms): 15000.0 | global batch size: 128 | lm loss: 9.1E+00 |\n",
            128 * n
        )
    };
    folder.write("train.log", (1..20).map(line).collect::<String>());
    assert_near(number(&step(&folder, "--on 8xh100 --pilot train.log"), "time_s"), 15.0, 0.003);
    let message = folder.error(&format!("step {JOB} --on 8xh100,8xb200 --pilot train.log"), 1);
    assert!(message.contains("does not state its GPU"), "{message}");
}

#[test]
fn measured_collectives_calibrate_a_fabric() {
    let folder = Folder::new();
    let micros = |flags: &str| {
        number(&folder.result(&format!("collective --op all_gather {flags}")), "predicted_time_us")
    };
    let row = |bytes: u64| {
        format!(
            "all_gather,h100-sxm,32,{bytes},{}\n",
            1.6 * micros(&format!("--on 32xh100 --bytes {bytes}"))
        )
    };
    folder.write(
        "nccl.csv",
        format!(
            "op,gpu,gpus,bytes,time_us\n{}",
            (26..34).map(|power| row(1 << power)).collect::<String>()
        ),
    );
    let ratio = |flags: &str| micros(&format!("{flags} --pilot nccl.csv")) / micros(flags);
    assert_near(ratio("--on 64xh100 --bytes 4GiB"), 1.6, 0.1);
    assert_near(ratio("--on 64xh100 --bytes 4GiB --network efa"), 1.0, 0.15);
}

#[test]
fn candidates_share_only_the_error_that_they_have_in_common() {
    let folder = Folder::new();
    let calm = "--tokens 1B --provider custom --set market.usd_per_node_hour=1 --set failures.node_mtbf=never";
    folder.text(&format!(
        "compare {JOB} {calm} --on 8xh100,16xh100,8xb200 --trials 2000 --trials-csv t.csv"
    ));
    let hours: Vec<f64> = rows(&folder.read("t.csv"))
        .iter()
        .map(|row| row["training_h"].parse::<f64>().unwrap().ln())
        .collect();
    let [base, larger, other] =
        [0, 1, 2].map(|scenario| &hours[2000 * scenario..2000 * (scenario + 1)]);
    let sd = |values: Vec<f64>| statrs::statistics::Statistics::std_dev(values);
    let sd_against = |others: &[f64]| sd(base.iter().zip(others).map(|(a, b)| a - b).collect());
    let own = sd(base.to_vec());
    assert_near(own, width(&step(&folder, "--on 8xh100")) / 3.29, 0.06);
    assert!(sd_against(larger) < 0.5 * own);
    assert!(sd_against(other) > own && sd_against(other) < 0.97 * own.hypot(sd(other.to_vec())));
}

#[test]
fn pilots_that_agree_on_a_large_miss_correct_other_layouts_no_less_than_one_does() {
    let folder = Folder::new();
    let corrected = |rows: usize| {
        let header = "model,gpu,gpus,seq_len,global_batch,tp,pp,cp,micro_batch,step_time_s\n";
        folder.write(
            "p.csv",
            header.to_owned() + &"llama3-8b,h100,8,8192,128,1,1,2,1,20\n".repeat(rows),
        );
        number(&folder.result("step --model llama3-8b --on 8xh100 --pilot p.csv"), "step.time_s")
    };
    let (plain, one) =
        (number(&folder.result("step --model llama3-8b --on 8xh100"), "step.time_s"), corrected(1));
    assert!(one > 1.4 * plain, "{one} against {plain}");
    [2, 10].into_iter().for_each(|rows| assert_near(corrected(rows), one, 0.03));
}

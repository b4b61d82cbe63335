//! More tokens for the same quality, repeats, and runs in progress.

use crate::common::{Folder, assert_near, number};
use crate::{exact, results};

#[test]
fn a_token_factor_scales_the_work_exactly() {
    let result = exact().result("run exact.toml --token-factor 1.1");
    assert_eq!(result["steps"], 39_600);
    assert_near(number(&result, "cost_usd.mean"), 220.0, 1e-9);
}

#[test]
fn each_candidate_has_its_own_precision_and_tokens() {
    let on = "--on 8xh100,8xb200:precision=nvfp4:token-factor=1.5";
    let answer =
        Folder::new().json(&format!("compare --model llama3-8b --tokens 100B --trials 50 {on}"));
    let [bf16, fp4] = results(&answer) else { panic!() };
    assert_eq!(bf16["scenario"]["workload"]["precision"], "bf16");
    assert_eq!(fp4["scenario"]["workload"]["precision"], "nvfp4");
    assert_near(number(fp4, "steps") / number(bf16, "steps"), 1.5, 1e-4);
    assert!(!answer["verdict"]["text"].as_str().unwrap().contains("different work"));
}

#[test]
fn repeats_multiply_the_bill() {
    let result = exact().result("run exact.toml --repeats 3");
    assert_near(number(&result, "cost_usd.mean"), 600.0, 1e-9);
}

#[test]
fn a_run_in_progress_is_judged_on_what_is_left() {
    let rest = |goal: &str| {
        exact()
            .result(&format!("run exact.toml --steps-done 27000 --spent 170 --elapsed 17h {goal}"))
    };
    let (met, missed) = (rest("--deadline 23h --budget 221"), rest("--deadline 21h --budget 219"));
    assert_near(number(&met, "wall_clock_h.mean"), 5.0, 1e-9);
    assert_near(number(&met, "cost_usd.mean"), 50.0, 1e-9);
    for (result, share) in [(met, 1.0), (missed, 0.0)] {
        assert_eq!((number(&result, "p_on_time"), number(&result, "p_in_budget")), (share, share));
    }
}

#[test]
fn more_steps_done_than_there_are_is_an_error() {
    assert!(exact().error("run exact.toml --steps-done 36000", 2).contains("--steps-done"));
}

#[test]
fn an_assumed_length_fits_the_models_positions() {
    let result = Folder::new().result("step --model gpt2-124m --method lora --on 1xh100");
    assert_eq!(result["scenario"]["workload"]["seq_len"], 1024);
}

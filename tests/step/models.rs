use crate::common::{Folder, assert_near, number};

#[test]
fn built_in_models_have_their_published_sizes() {
    let folder = Folder::new();
    let billions = [
        ("llama2-7b", 6.74),
        ("llama3-8b", 8.03),
        ("llama3-70b", 70.55),
        ("llama3-405b", 405.85),
        ("mistral-7b", 7.24),
        ("mixtral-8x7b", 46.7),
        ("qwen2.5-0.5b", 0.494),
        ("qwen3-32b", 32.76),
        ("qwen3-30b-a3b", 30.53),
        ("qwen3-235b-a22b", 235.1),
        ("phi3-mini", 3.82),
        ("deepseek-v3", 671.0),
        ("grok1-314b", 314.0),
        ("gpt2-1558m", 1.558),
        ("gpt3-175b", 174.6),
        ("bert-large", 0.335),
        ("vit-l", 0.304),
        ("vit-g", 1.843),
        ("resnet50", 0.02556),
        ("stable-diffusion", 0.866),
    ];
    for (model, billions) in billions {
        assert_near(
            number(&folder.json(&format!("show model {model}")), "parameters") / 1e9,
            billions,
            0.007,
        );
    }
    assert_near(
        number(&folder.json("show model deepseek-v3"), "active_parameters"),
        37.55e9,
        0.001,
    );
}

#[test]
fn a_parameter_count_is_enough() {
    for (size, count) in [("125M", 125e6), ("3B", 3e9), ("200B", 200e9), ("2T", 2e12)] {
        assert_near(
            number(&Folder::new().json(&format!("show model {size}")), "parameters"),
            count,
            0.01,
        );
    }
}

#[test]
fn every_model_steps_on_some_cluster() {
    let folder = Folder::new();
    for model in runcast::catalog::MODELS.names() {
        let large = number(&folder.json(&format!("show model {model}")), "parameters") > 40e9;
        let result = folder
            .result(&format!("step --model {model} --on {}xb200", if large { 256 } else { 8 }));
        assert_eq!(result["feasible"], true, "{model}: {}", result["reason"]);
        assert!((0.005..0.7).contains(&number(&result, "step.mfu")), "{model}");
    }
}

#[test]
fn every_topology_trains_a_small_model_on_two_nodes() {
    let folder = Folder::new();
    for topology in
        runcast::catalog::TOPOLOGIES.names().into_iter().chain(runcast::catalog::GPUS.names())
    {
        assert_eq!(
            folder.result(&format!("step --model gpt2-350m --on 16x{topology}"))["feasible"],
            true,
            "{topology}"
        );
    }
}

#[test]
fn a_fine_tune_does_not_inherit_the_pre_training_recipe() {
    let folder = Folder::new();
    let result = folder.result("step --model llama3-8b --method lora --on 1xh100");
    assert_eq!(number(&result, "scenario.workload.seq_len"), 2048.0);
    assert!(result["assumptions"].to_string().contains("Assumed 2048 tokens a sequence"));
    assert!(
        folder
            .error("run --model llama3-8b --samples 50k --on 8xh100", 2)
            .contains("samples need their length")
    );
}

#[test]
fn packing_fills_sequences_and_padding_does_not() {
    let steps = |packing| {
        let job = "run --model llama3-8b --method lora --samples 64k --epochs 2 --seq-len 2048 --on 8xh100 --trials 1";
        number(
            &Folder::new().result(&format!(
                "{job} --set workload.sample_len=512 --set workload.packing={packing}"
            )),
            "steps",
        )
    };
    assert_eq!((steps("padded"), steps("packed")), (2000.0, 500.0));
}

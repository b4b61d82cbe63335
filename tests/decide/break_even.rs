use serde_json::Value;

use crate::common::{Folder, assert_near, number};
use crate::{assert_says, exact};

fn lever(answer: &Value, name: &str) -> Value {
    let found = answer["break_even"].as_array().unwrap().iter().find(|it| it["lever"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {}", answer["break_even"])).clone()
}

/// The first result's mean cost over the second's.
fn cost_ratio(answer: &Value) -> f64 {
    number(&answer["results"][0], "cost_usd.mean") / number(&answer["results"][1], "cost_usd.mean")
}

#[test]
fn price_and_speed_up_match_the_closed_form() {
    let on = "--on 8xh100,8xb200:step.time=1s:price=25";
    let answer = exact().json(&format!("compare exact.toml {on}"));
    assert_near(number(&lever(&answer, "usd_per_node_hour"), "at"), 20.0, 1e-3);
    assert_near(number(&lever(&answer, "speed_up"), "at"), 2.5, 1e-3);
    // At $240 a day, an hour costs $20 on the first and $35 on the second.
    let answer = exact().json(&format!("compare exact.toml {on} --usd-per-day 240"));
    assert_near(number(&lever(&answer, "usd_per_node_hour"), "at"), 30.0, 1e-3);
    assert_near(number(&lever(&answer, "speed_up"), "at"), 1.75, 1e-3);
}

#[test]
fn at_the_break_even_price_a_real_comparison_is_even() {
    let compare = |own: &str| {
        let job = "--model llama3-8b --tokens 10B --provider coreweave --tier spot --trials 4000";
        Folder::new().json(&format!("compare {job} --on 8xh100,8xb200{own}"))
    };
    let price = number(&lever(&compare(""), "usd_per_node_hour"), "at");
    assert_near(cost_ratio(&compare(&format!(":price={price}"))), 1.0, 0.015);
}

#[test]
fn the_rate_at_which_on_demand_wins_matches_the_closed_form() {
    let keys = [
        "market.capacity.model=poisson",
        "market.capacity.mean_up=10h",
        "market.capacity.mean_down=1h",
        "checkpoint.interval=1h",
    ];
    let flags = keys.map(|key| format!("--set {key}")).join(" ");
    let answer =
        exact().json(&format!("compare exact.toml --on 8xh100,8xh100:tier=spot:price=5 {flags}"));
    // An hour of work is billed (exp(r) - 1) / r hours at r preemptions an hour: twice at 1.2564.
    let rate = lever(&answer, "preemptions_per_day");
    assert_near(number(&rate, "at"), 24.0 * 1.2564, 0.03);
    assert_near(number(&rate, "now"), 2.4, 0.05);
}

#[test]
fn buying_wins_from_the_utilisation_that_equals_the_rent() {
    let compare = |usd_per_gpu: u32| {
        let keys = "--set market.owned.lifetime=10000h --set market.owned.usd_per_kwh=0";
        let owned = format!("8xh100:tier=owned:market.owned.usd_per_gpu={usd_per_gpu}");
        let folder = Folder::new();
        folder.write("job.toml", crate::EXACT.replace(", usd_per_node_hour = 10", ""));
        lever(
            &folder.json(&format!("compare job.toml --on 8xh100:price=10,{owned} {keys}")),
            "utilisation",
        )
    };
    // Eight GPUs at $5,000 cost $4 for each hour of their life.
    assert_near(number(&compare(5000), "at"), 0.4, 1e-3);
    assert!(compare(50_000)["at"].is_null());
    assert_says(&compare(50_000)["text"], "at any utilisation");
}

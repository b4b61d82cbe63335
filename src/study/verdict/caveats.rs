//! What a verdict adds so that it is not misread.

use super::{RELIABLY, Rival};
use crate::catalog::short_name;
use crate::run::Bucket;
use crate::scenario::keys::{GPU_PRICE, NODE_PRICE};
use crate::scenario::{Policy, Scenario, WorkloadSpec};
use crate::study::Forecast;
use crate::study::comparison::FILE;
use crate::study::flags::{CLUSTER, full_key, split_cluster};
use crate::study::measures::tokens;
use crate::study::words::{chance, listed, percent};

/// A run that waits for more than this share of its time may gain from another policy.
const NOTABLE_WAIT: f64 = 0.1;

/// Waiting for one zone is the default, and often all that makes spot late.
pub(super) fn other_policies(leader: &Rival) -> Option<String> {
    let (run, waits) = (leader.run, leader.result.scenario.recovery.policy == Some(Policy::Wait));
    let share = run.mean_hours[Bucket::Waiting] / run.wall_clock_h.mean;
    (waits && run.p_on_time? < RELIABLY && share > NOTABLE_WAIT).then(|| {
        format!(
            "{} waits for its nodes {} of the time; --policy failover or deadline may mend that.",
            leader.name(),
            percent(share)
        )
    })
}

/// A given price or step time holds for every candidate, even those that it cannot be meant for.
pub(super) fn shared_inputs(rivals: &[Rival]) -> impl Iterator<Item = String> {
    let shared = |what: &str,
                  flag: &str,
                  keys: &[&str],
                  is_given: fn(&Scenario) -> bool,
                  kind: fn(&Forecast) -> String| {
        let has_it = |it: &&Rival| is_given(&it.result.scenario) && !varies(it.result, keys);
        let mut sharing = rivals.iter().filter(has_it);
        let first = sharing.next()?;
        let other = sharing.find(|it| kind(it.result) != kind(first.result))?;
        Some(format!(
            "{} and {} both have your one {what}, which decides what follows; give each its own, \
             as in --on 8xh100:{flag}.",
            first.name(),
            other.name(),
        ))
    };
    let price = shared(
        "price",
        "gpu-price=2.50",
        &[NODE_PRICE, GPU_PRICE],
        |it| it.market.has_price(),
        |it| format!("{} {:?}", it.gpu, it.scenario.market.tier),
    );
    let step = shared(
        "step time",
        "step-time=12s, or use --pilot",
        &["step.time"],
        |it| it.step.time.is_some(),
        |it| {
            let WorkloadSpec { model, precision, method, seq_len, global_batch, .. } =
                &it.scenario.workload;
            format!("{:?}", (it.gpus, &it.gpu, model, precision, method, seq_len, global_batch))
        },
    );
    price.into_iter().chain(step)
}

/// Whether a result has its own value for one of these keys.
fn varies(result: &Forecast, keys: &[&str]) -> bool {
    result.varied.iter().any(|(key, value)| match (&**key, value.as_str()) {
        (CLUSTER, Some(cluster)) => {
            split_cluster(cluster).1.iter().any(|(key, _)| keys.contains(&&*full_key(key)))
        }
        (key, _) => key == FILE || keys.contains(&key),
    })
}

pub(super) fn unfinished(rivals: &[Rival]) -> Option<String> {
    let shown = |rival: &Rival| format!("{} ({})", rival.name(), chance(rival.run.p_finished));
    let late: Vec<_> = rivals.iter().filter(|rival| !rival.finishes()).map(shown).collect();
    (!late.is_empty()).then(|| {
        format!("Too few trials finish for {}; the others count as losses.", listed(&late))
    })
}

/// A comparison of different jobs is easily mistaken for one of different machines.
pub(super) fn unequal_work(rivals: &[Rival]) -> Option<String> {
    let work = |rival: &Rival| {
        let workload = &rival.result.scenario.workload;
        let steps = rival.run.steps as f64;
        let batch = f64::from(workload.global_batch.unwrap_or(1));
        let step = tokens(rival.result, 1).unwrap_or(batch);
        (workload.model.clone(), step * steps / workload.token_factor.unwrap_or(1.0), step)
    };
    let (model, amount, step) = work(rivals.first()?);
    let differs = |(other, size, its_step): (_, f64, f64)| {
        other != model || (size - amount).abs() > 0.01 * amount + step.max(its_step)
    };
    rivals.iter().map(work).any(differs).then(|| "The candidates do different work.".into())
}

pub(super) fn stacks(rivals: &[Rival]) -> Option<String> {
    let mut users: Vec<(String, Vec<&str>)> = Vec::new();
    let mut as_asked = rivals.to_vec();
    as_asked.sort_by_key(|rival| rival.index);
    for rival in as_asked.iter().filter(|rival| rival.result.scenario.step.time.is_none()) {
        let workload = &rival.result.scenario.workload;
        let stack = format!("{} stack of {}", short_name(workload.stack.as_ref()?), workload.year?);
        match users.iter_mut().find(|(known, _)| *known == stack) {
            Some((_, names)) => names.push(rival.name()),
            None => users.push((stack, vec![rival.name()])),
        }
    }
    let shown = |(stack, names): &(String, Vec<&str>)| match names.len() == rivals.len() {
        true => format!("the {stack}"),
        false => format!("the {stack} for {}", listed(names)),
    };
    let each: Vec<_> = users.iter().map(shown).collect();
    let unlike = if each.len() > 1 { ", so the software is part of the difference" } else { "" };
    (!each.is_empty()).then(|| format!("This assumes {}{unlike}.", each.join("; ")))
}

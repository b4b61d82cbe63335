//! Comparisons: several candidates on shared luck, and a verdict.

use serde::Serialize;

use super::Study;
use super::answer::Answer;
use super::forecast::Forecast;
use crate::catalog::short_name;
use crate::error::{Result, within};
use crate::run::Trial;
use crate::scenario::Draft;

const MAX_CANDIDATES: usize = 1000;
/// Trials for each check of the verdict at another provider.
const FLIP_TRIALS: u32 = 1000;

/// Every combination of scenario, cluster, provider and tier. An empty list keeps each draft's own.
#[derive(Debug, Clone, Default)]
pub struct Comparison {
    /// At least one.
    pub drafts: Vec<Draft>,
    /// Such as `8xh100`.
    pub clusters: Vec<String>,
    /// Built-in names or files.
    pub providers: Vec<String>,
    /// Such as `spot`.
    pub tiers: Vec<String>,
}

/// Which candidate wins, and how surely.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Verdict {
    /// The verdict in plain words.
    pub text: String,
    /// The index of the result with the lowest mean cost.
    pub cheapest: usize,
    /// The share of trials in which it is cheaper than every other.
    pub p_cheapest: f64,
    /// The index of the result with the shortest mean time.
    pub fastest: usize,
    /// The share of trials in which it is done before every other.
    pub p_fastest: f64,
    /// Providers at which another candidate is the cheapest.
    pub flips_at: Vec<String>,
}

impl Comparison {
    /// A draft for each combination, in the order asked.
    pub fn expand(&self) -> Result<Vec<Draft>> {
        type Setter = fn(&mut Draft, &str) -> Result<()>;
        let axes: [(&[String], Setter); 3] = [
            (&self.clusters, |draft, text| draft.set_cluster(text, "--on")),
            (&self.providers, |draft, text| draft.set_text("market.provider", text, "--provider")),
            (&self.tiers, |draft, text| draft.set_text("market.tier", text, "--tier")),
        ];
        let mut drafts = self.drafts.clone();
        for (values, set) in axes.into_iter().filter(|(values, _)| !values.is_empty()) {
            within("candidates", drafts.len() * values.len(), 1..=MAX_CANDIDATES)?;
            let with = |(draft, value): (&Draft, &String)| {
                let mut draft = draft.clone();
                set(&mut draft, value).map(|()| draft)
            };
            drafts = drafts
                .iter()
                .flat_map(|draft| values.iter().map(move |value| (draft, value)))
                .map(with)
                .collect::<Result<_>>()?;
        }
        Ok(drafts)
    }
}

impl Study {
    /// Which candidate is better, by how much, and how surely.
    pub fn compare(&self, comparison: &Comparison) -> Result<Answer> {
        let drafts = comparison.expand()?;
        let shared = shared_providers(&drafts)?;
        let open = drafts.iter().all(|draft| draft.get("market.provider").is_none());
        let chosen = shared.first().filter(|_| open);
        let mut results = self.forecasts(&drafts, chosen, self.trials)?;
        name_by_differences(&mut results, &drafts);

        let mut verdict = Verdict::of(&results);
        let providers: Vec<_> =
            results.iter().map(|result| &result.scenario.market.provider).collect();
        if let Some(verdict) =
            verdict.as_mut().filter(|_| providers.iter().all(|name| *name == providers[0]))
        {
            let mut flips = Vec::new();
            for other in shared.iter().filter(|&other| Some(other) != providers[0].as_ref()) {
                let there = Verdict::of(&self.forecasts(
                    &drafts,
                    Some(other),
                    self.trials.min(FLIP_TRIALS),
                )?);
                if let Some(there) = there.filter(|there| there.cheapest != verdict.cheapest) {
                    flips.push(format!("{other} ({} is cheaper)", results[there.cheapest].name));
                    verdict.flips_at.push(other.clone());
                }
            }
            let others: Vec<_> = shared
                .iter()
                .filter(|&name| Some(name) != providers[0].as_ref())
                .cloned()
                .collect();
            match (flips.is_empty(), others.is_empty()) {
                (false, _) => {
                    verdict.text += &format!(" The verdict flips at {}.", flips.join(", "))
                }
                (true, false) => {
                    verdict.text += &format!(" It is the same at {}.", others.join(", "))
                }
                (true, true) => {}
            }
        }
        Ok(Answer { verdict, ..Answer::new(results) })
    }

    fn forecasts(
        &self,
        drafts: &[Draft],
        provider: Option<&String>,
        trials: u32,
    ) -> Result<Vec<Forecast>> {
        let prepare = |draft: &Draft| {
            let mut draft = draft.clone();
            provider
                .map(|name| draft.set_text("market.provider", name, "--provider"))
                .transpose()?;
            self.prepare(&draft)
        };
        let candidates: Vec<_> = drafts.iter().map(prepare).collect::<Result<_>>()?;
        candidates.into_iter().map(|candidate| self.forecast(candidate, trials)).collect()
    }
}

/// The built-in providers that list every draft's cluster. A given price rules out all of them.
fn shared_providers(drafts: &[Draft]) -> Result<Vec<String>> {
    let mut shared: Option<Vec<String>> = None;
    for draft in drafts {
        let mut scenario = draft.scenario()?;
        let cluster = scenario.cluster.resolve().map_err(|error| draft.locate(error))?;
        let listing = if scenario.market.usd_per_node_hour.is_some() {
            Vec::new()
        } else {
            scenario.market.providers(&cluster)?
        };
        shared.get_or_insert_with(|| listing.clone()).retain(|name| listing.contains(name));
    }
    Ok(shared.unwrap_or_default())
}

/// Adds to each name whatever sets the results apart.
fn name_by_differences(results: &mut [Forecast], drafts: &[Draft]) {
    let traits: [fn(&Forecast, &Draft) -> Option<String>; 3] = [
        |result, _| {
            result.scenario.market.provider.as_deref().map(|name| short_name(name).to_owned())
        },
        |result, _| result.scenario.market.tier.map(|tier| tier.to_string()),
        |_, draft| draft.file_stem().map(|stem| format!("({stem})")),
    ];
    for of in traits {
        let values: Vec<_> =
            results.iter().zip(drafts).map(|(result, draft)| of(result, draft)).collect();
        let differ = values.iter().any(|value| *value != values[0]);
        for (result, value) in results.iter_mut().zip(values).filter(|_| differ) {
            result.name.extend(
                value.filter(|_| result.scenario.name.is_none()).map(|value| format!(" {value}")),
            );
        }
    }
}

impl Verdict {
    /// None unless at least two candidates can run.
    pub(super) fn of(results: &[Forecast]) -> Option<Self> {
        let rivals: Vec<usize> =
            (0..results.len()).filter(|&index| results[index].run.is_some()).collect();
        let cost = Contest::new(results, &rivals, Trial::cost_usd)?;
        let time = Contest::new(results, &rivals, |trial| trial.wall_clock().hours())?;
        let (cheaper, faster) =
            if rivals.len() > 2 { ("cheapest", "fastest") } else { ("cheaper", "faster") };
        let name = |index: usize| &results[index].name;
        let mut text = format!(
            "{} is {cheaper} in {} of trials, by {:.0}% on average against {}. {} is {faster} in {}, by {:.2}x.",
            name(cost.winner),
            chance(cost.wins),
            100.0 * (1.0 - 1.0 / cost.ratio),
            name(cost.second),
            if time.winner == cost.winner { "It" } else { name(time.winner) },
            chance(time.wins),
            time.ratio,
        );
        if cost.wins < 0.65 {
            text = format!("Too close to call on cost. {text}");
        }
        let simulated = rivals
            .iter()
            .map(|&index| &results[index].scenario)
            .filter(|scenario| scenario.step.time.is_none());
        let mut stacks: Vec<_> = simulated
            .filter_map(|s| {
                Some(format!("{} {}", short_name(s.workload.stack.as_ref()?), s.workload.year?))
            })
            .collect();
        stacks.sort();
        stacks.dedup();
        if !stacks.is_empty() {
            text += &format!(" This assumes the {} stack.", stacks.join(" or "));
        }
        Some(Self {
            text,
            cheapest: cost.winner,
            p_cheapest: cost.wins,
            fastest: time.winner,
            p_fastest: time.wins,
            flips_at: Vec::new(),
        })
    }
}

/// Trials cannot show certainty, so the ends are not rounded to it.
fn chance(share: f64) -> String {
    if share > 0.99 { "over 99%".into() } else { format!("{:.0}%", 100.0 * share) }
}

/// The lowest of some quantity. A candidate that finishes less often loses first.
struct Contest {
    winner: usize,
    second: usize,
    wins: f64,
    /// The second's mean over the winner's.
    ratio: f64,
}

impl Contest {
    fn new(results: &[Forecast], rivals: &[usize], of: fn(&Trial) -> f64) -> Option<Self> {
        let standing = |index: usize| {
            let trials = &results[index].trials;
            let unfinished =
                trials.iter().filter(|trial| !trial.finished).count() as f64 / trials.len() as f64;
            (
                (unfinished * 20.0).round(),
                trials.iter().map(of).sum::<f64>() / trials.len() as f64,
                index,
            )
        };
        let mut ranked: Vec<_> = rivals.iter().map(|&index| standing(index)).collect();
        ranked.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1)));
        let [(_, best, winner), (_, next, second), ..] = ranked[..] else { return None };
        let value = |index: usize, trial: usize| {
            results[index].trials.get(trial).filter(|t| t.finished).map_or(f64::INFINITY, of)
        };
        let count = results[winner].trials.len();
        let won = |&trial: &usize| {
            rivals
                .iter()
                .all(|&other| other == winner || value(winner, trial) < value(other, trial))
        };
        let any_finished = results[winner].trials.iter().any(|trial| trial.finished);
        any_finished.then(|| Self {
            winner,
            second,
            wins: (0..count).filter(won).count() as f64 / count as f64,
            ratio: next / best,
        })
    }
}

//! Comparisons: several candidates on shared luck, and where else the verdict holds.

use rayon::prelude::*;
use serde_json::Value;
use statrs::statistics::Statistics;

use super::answer::Answer;
use super::comparison::{Comparison, FILE, Point};
use super::flags::{CLUSTER, short_key, split_cluster};
use super::verdict::Verdict;
use super::words::listed;
use super::{Forecast, Study};
use crate::catalog::short_name;
use crate::error::{Error, Result, within};
use crate::market::Tier;
use crate::scenario::{Draft, Scenario};

const PROVIDER: &str = "market.provider";
/// Trials for each check of the verdict at another provider, and the events that they should hold.
const FLIP_TRIALS: (u32, u32) = (50, 1000);
const FLIP_EVENTS: f64 = 1e7;
const MAX_TRIALS_HELD: u32 = 2 * super::MAX_TRIALS;

impl Study {
    /// Which candidate is better, by how much, how surely, and what would turn that around.
    pub fn compare(&self, comparison: &Comparison) -> Result<Answer> {
        let (usd_per_day, mut points) = (comparison.day_value()?, comparison.candidates()?);
        // Every trial is kept, to pair it with the others.
        let affordable = MAX_TRIALS_HELD / points.len().max(1) as u32;
        within("--trials", self.trials, 1..=affordable).map_err(Error::usage)?;
        let is_open = |point: &Point| point.draft.get(PROVIDER).is_none();
        let shared = shared_providers(points.iter().filter(|point| is_open(point)))?;
        if let Some(provider) = shared.first() {
            for point in points.iter_mut().filter(|point| is_open(point)) {
                point.draft = moved_to(provider, &point.draft)?;
            }
        }
        let drafts: Vec<_> = points.iter().map(|point| point.draft.clone()).collect();
        let mut results = self.forecasts(&drafts, self.trials)?;
        results.iter_mut().zip(&points).for_each(|(result, at)| result.varied = at.varied.clone());
        name_by_differences(&mut results);

        let Some(mut verdict) = Verdict::of(&results, usd_per_day) else {
            return Ok(Answer::new(results));
        };
        self.look_elsewhere(&mut verdict, &results, &points, usd_per_day)?;
        let break_even = self.break_even(&results, usd_per_day)?;
        Ok(Answer { verdict: Some(verdict), break_even, ..Answer::new(results) })
    }

    fn forecasts(&self, drafts: &[Draft], trials: u32) -> Result<Vec<Forecast>> {
        // Collected in order first, so that the error is the same on any number of threads.
        let prepared: Vec<_> = drafts.par_iter().map(|draft| self.prepare(draft)).collect();
        let candidates: Vec<_> = prepared.into_iter().collect::<Result<_>>()?;
        candidates.into_iter().map(|candidate| self.forecast(candidate, trials)).collect()
    }

    /// Where the candidates share one provider, repeats the comparison at each other that has them.
    fn look_elsewhere(
        &self,
        verdict: &mut Verdict,
        results: &[Forecast],
        points: &[Point],
        usd_per_day: f64,
    ) -> Result<()> {
        let ran: Vec<_> = (0..results.len()).filter(|&at| results[at].run.is_some()).collect();
        let rented = ran.iter().map(|&at| &results[at].scenario).filter(|it| is_listed(it));
        let mut providers: Vec<_> = rented.filter_map(|it| it.market.provider.as_ref()).collect();
        providers.dedup();
        let ([here], 2..) = (&providers[..], ran.len()) else { return Ok(()) };
        let events =
            |result: &Forecast| result.trials.iter().map(|trial| f64::from(trial.events)).mean();
        let events: f64 = ran.iter().map(|&at| events(&results[at])).sum();
        let trials =
            ((FLIP_EVENTS / events) as u32).clamp(FLIP_TRIALS.0, FLIP_TRIALS.1).min(self.trials);
        let (mut flips, mut holds) = (Vec::new(), Vec::new());
        let shared = shared_providers(ran.iter().map(|&at| &points[at]))?;
        for other in shared.into_iter().filter(|other| other != *here) {
            let drafts = ran.iter().map(|&at| moved_to(&other, &points[at].draft));
            let there = self.forecasts(&drafts.collect::<Result<Vec<_>>>()?, trials);
            self.progress.advance(0)?;
            // A key that suits only this provider, such as its region, rules the others out.
            let there = there.ok().filter(|there| there.iter().all(|result| result.feasible));
            match there.and_then(|there| Verdict::of(&there, usd_per_day)).map(|it| ran[it.best]) {
                Some(best) if best == verdict.best => holds.push(other),
                Some(best) => {
                    flips.push(format!("{other} (to {})", results[best].name));
                    verdict.flips_at.push(other);
                }
                None => {}
            }
        }
        let mut findings = vec![format!(" These are the prices of {}", short_name(here))];
        findings.extend(
            (!flips.is_empty()).then(|| format!("the verdict flips at {}", flips.join(", "))),
        );
        findings
            .extend((!holds.is_empty()).then(|| format!("it is the same at {}", listed(&holds))));
        verdict.text += &(findings.join("; ") + ".");
        Ok(())
    }
}

/// Whether its price comes from a provider's list.
fn is_listed(scenario: &Scenario) -> bool {
    scenario.market.usd_per_node_hour.is_none() && scenario.market.tier != Some(Tier::Owned)
}

fn moved_to(provider: &str, draft: &Draft) -> Result<Draft> {
    let mut moved = draft.clone();
    if is_listed(&draft.scenario()?) {
        moved.set_text(PROVIDER, provider, "--provider")?;
    }
    Ok(moved)
}

/// The built-in providers that list all of these clusters, but for those that nobody lists.
fn shared_providers<'a>(points: impl Iterator<Item = &'a Point>) -> Result<Vec<String>> {
    let mut shared: Option<Vec<String>> = None;
    for Point { draft, .. } in points {
        let mut scenario = draft.scenario()?;
        let cluster = scenario.cluster.resolve().map_err(|error| draft.locate(error))?;
        let listing = scenario.market.providers(&cluster)?;
        if is_listed(&scenario) && !listing.is_empty() {
            shared.get_or_insert_with(|| listing.clone()).retain(|name| listing.contains(name));
        }
    }
    Ok(shared.unwrap_or_default())
}

/// Adds to each name whatever sets the results apart. A name that the user chose stays if it can.
fn name_by_differences(results: &mut [Forecast]) {
    let market = |result: &Forecast| {
        let market = &result.scenario.market;
        let provider = market.provider.as_deref().filter(|_| is_listed(&result.scenario));
        [provider.map(|name| short_name(name).to_owned()), market.tier.map(|tier| tier.to_string())]
    };
    let markets: Vec<_> = results.iter().map(market).collect();
    let differs = [0, 1].map(|part| {
        let mut values = markets.iter().filter_map(|market| market[part].as_ref());
        values.next().is_some_and(|first| values.any(|other| other != first))
    });
    let given: Vec<_> = results.iter().map(|result| result.name.clone()).collect();
    for (result, market) in results.iter_mut().zip(markets) {
        let named = result.scenario.name.is_some();
        if named && given.iter().filter(|name| **name == result.name).count() == 1 {
            continue;
        }
        let market = market.into_iter().zip(differs).filter_map(|(it, shown)| it.filter(|_| shown));
        let varied = result.varied.iter().flat_map(|(key, value)| words(key, value, named));
        let extra: Vec<_> = market.chain(varied).collect();
        result.name.extend(extra.iter().flat_map(|word| [" ", word]));
    }
    let names: Vec<_> = results.iter().map(|result| result.name.clone()).collect();
    for (at, result) in results.iter_mut().enumerate() {
        if names.iter().filter(|name| **name == names[at]).count() > 1 {
            result.name += &format!(" #{}", at + 1);
        }
    }
}

/// What a varied key adds to a name. A word speaks for itself; a figure needs its key.
fn words(key: &str, value: &Value, named: bool) -> Vec<String> {
    let setting = |key: &str, text: &str| match text.starts_with(|c: char| c.is_ascii_digit())
        || ["true", "false", "auto", "never"].contains(&text)
    {
        true => format!("{}={text}", short_key(key)),
        false => short_name(text).to_owned(),
    };
    let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    match key {
        FILE => vec![format!("({text})")],
        PROVIDER | "market.tier" => vec![],
        "cluster.gpus" | "cluster.topology" if !named => vec![],
        CLUSTER => {
            let (cluster, settings) = split_cluster(&text);
            let own =
                settings.into_iter().filter(|(key, _)| !["name", "tier", "provider"].contains(key));
            named
                .then(|| cluster.into())
                .into_iter()
                .chain(own.map(|(k, v)| setting(k, v)))
                .collect()
        }
        _ => vec![setting(key, &text)],
    }
}

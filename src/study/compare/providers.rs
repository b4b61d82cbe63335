//! Which providers sell the candidates, and how the verdict stands at each.

use crate::catalog::short_name;
use crate::error::Result;
use crate::market::Tier;
use crate::scenario::{Draft, Scenario};
use crate::study::comparison::Point;
use crate::study::measures::mean_events;
use crate::study::words::listed;
use crate::study::{Forecast, Study, Verdict};

pub(super) const PROVIDER: &str = "market.provider";
/// Trials for each check of the verdict at another provider, and the events that they should hold.
const FLIP_TRIALS: (u32, u32) = (50, 1000);
const FLIP_EVENTS: f64 = 1e7;

impl Study {
    /// Where the candidates share one provider, repeats the comparison at each other that has them.
    pub(super) fn look_elsewhere(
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
        let events: f64 = ran.iter().map(|&at| mean_events(&results[at].trials)).sum();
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
pub(super) fn is_listed(scenario: &Scenario) -> bool {
    scenario.market.usd_per_node_hour.is_none() && scenario.market.tier != Some(Tier::Owned)
}

pub(super) fn moved_to(provider: &str, draft: &Draft) -> Result<Draft> {
    let mut moved = draft.clone();
    if is_listed(&draft.scenario()?) {
        moved.set_text(PROVIDER, provider, "--provider")?;
    }
    Ok(moved)
}

/// The built-in providers that list all of these clusters, but for those that nobody lists.
pub(super) fn shared_providers<'a>(points: impl Iterator<Item = &'a Point>) -> Result<Vec<String>> {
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

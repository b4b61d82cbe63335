//! Names that tell the results of a comparison apart.

use serde_json::Value;

use super::providers::{PROVIDER, is_listed};
use crate::catalog::short_name;
use crate::study::Forecast;
use crate::study::comparison::FILE;
use crate::study::flags::{CLUSTER, short_key, split_cluster};

/// Adds to each name whatever sets the results apart. A name that the user chose stays if it can.
pub(super) fn name_by_differences(results: &mut [Forecast]) {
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

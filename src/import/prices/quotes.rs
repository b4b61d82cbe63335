//! A spreadsheet of quotes, under whatever headings its author chose.

use std::collections::{BTreeMap, BTreeSet};

use super::{Basis, Found, PriceHints, price};
use crate::error::{Error, Result, within};
use crate::files::{Row, Start, Table, column_name};
use crate::hardware::{NetworkKind, Topology};
use crate::import::{median, rounded};
use crate::market::{Offer, Provider, Tier};
use crate::names;
use crate::units::{Gbps, split_number};

/// Each column that is read, with its headings, without spaces.
const HEADINGS: [(&str, &[&str]); 12] = [
    ("gpu", &["gpu", "gputype", "gpumodel", "gpuname", "accelerator", "card", "hardware", "model"]),
    (
        "gpus_per_node",
        &[
            "gpuspernode",
            "gpusnode",
            "gpus",
            "gpucount",
            "numgpus",
            "ngpus",
            "count",
            "gpusperinstance",
            "gpusperserver",
            "gpuspermachine",
        ],
    ),
    ("gpu_memory", &["gpumemory", "gpumemorygb", "vram", "vramgb"]),
    ("provider", &["provider", "vendor", "cloud", "supplier", "company"]),
    ("instance", &["instance", "instancetype", "machine", "machinetype", "sku", "name", "offer"]),
    ("region", &["region", "location", "datacenter", "zone"]),
    ("tier", &["tier", "terms", "term", "pricing", "pricetype", "billing", "type"]),
    ("network", &["network", "interconnect", "fabric"]),
    ("network_gbps", &["networkgbps", "networkgbpspernode", "gbps", "gbpspernode", "networkspeed"]),
    ("max_nodes", &["maxnodes", "nodes"]),
    ("date", &["date", "quoted", "quotedate", "asof"]),
    ("currency", &["currency"]),
];
const PRICE_WORDS: [&str; 12] = [
    "price", "usd", "rate", "cost", "hour", "hourly", "hr", "spot", "demand", "ondemand",
    "reserved", "eur",
];
/// A price for something else, for another span of time, or in other money.
const OTHER_PRICES: [&str; 20] = [
    "month", "monthly", "mo", "day", "daily", "week", "annual", "minute", "second", "eur", "gbp",
    "chf", "cad", "inr", "cny", "jpy", "storage", "egress", "total", "discount",
];

/// A column of prices, and what its heading says of them.
struct PriceColumn {
    name: String,
    tier: Option<Tier>,
    basis: Option<Basis>,
}

fn words_of(text: &str) -> Vec<String> {
    // A capital after a small letter starts a word, as in `PricePerHour`.
    let starts_word =
        |at: usize, c: char| c.is_uppercase() && text[..at].ends_with(char::is_lowercase);
    let spaced = text
        .char_indices()
        .flat_map(|(at, c)| starts_word(at, c).then_some(' ').into_iter().chain([c]));
    column_name(&spaced.collect::<String>()).split('_').map(String::from).collect()
}

fn has(words: &[String], wanted: &[&str]) -> bool {
    words.iter().any(|word| wanted.contains(&word.as_str()))
}

fn tier_of(words: &[String]) -> Option<Tier> {
    match () {
        () if has(words, &["spot", "preemptible", "interruptible"]) => Some(Tier::Spot),
        () if has(words, &["reserved", "committed", "commit", "contract"]) => Some(Tier::Reserved),
        () => has(words, &["demand", "ondemand", "hourly", "payg"]).then_some(Tier::OnDemand),
    }
}

fn price_column(heading: &str) -> Option<PriceColumn> {
    let words = words_of(heading);
    let is_node = has(&words, &["node", "instance", "machine", "server"]);
    let basis = has(&words, &["gpu"]).then_some(Basis::Gpu).or(is_node.then_some(Basis::Node));
    let column = PriceColumn { name: column_name(heading), tier: tier_of(&words), basis };
    (has(&words, &PRICE_WORDS) && !has(&words, &OTHER_PRICES)).then_some(column)
}

pub fn read(name: &str, text: &str, hints: &PriceHints) -> Result<Option<Found>> {
    let (mut columns, mut unread) = (Vec::new(), Vec::new());
    let header = |cells: &[&str]| {
        let role = |cell: &str| {
            let bare = column_name(cell).replace('_', "");
            HEADINGS.iter().find(|(_, headings)| headings.contains(&&*bare)).map(|(role, _)| *role)
        };
        let others =
            || cells.iter().copied().filter(|cell| role(cell).is_none() && !cell.is_empty());
        columns = others().filter_map(price_column).collect();
        unread = others().filter(|cell| price_column(cell).is_none()).map(String::from).collect();
        let names: Vec<_> = cells
            .iter()
            .map(|cell| role(cell).map_or_else(|| column_name(cell), String::from))
            .collect();
        (names.iter().any(|name| name == "gpu") && others().count() > 0)
            .then_some(Start::Header(names))
    };
    let Some(table) = Table::find(name, text, header)? else { return Ok(None) };
    if columns.is_empty() {
        let remedy = "head one usd_per_node_hour or usd_per_gpu_hour, \
             converting other money or spans of time";
        return Err(Error::new("has no column of US dollars an hour").remedy(remedy).at(name));
    }
    let sellers: BTreeSet<_> =
        table.rows().filter_map(|row| row.text("provider")).map(str::to_lowercase).collect();
    let sellers: Vec<_> = sellers.into_iter().collect();
    let wanted = hints.provider.as_deref().filter(|_| sellers.len() > 1);
    if let Some(wanted) =
        wanted.filter(|wanted| !sellers.iter().any(|seller| names::same(seller, wanted)))
    {
        return Err(names::unknown("provider", wanted, &sellers).at(name));
    }
    let dates = dates(&table)?;
    let mut sheet = Sheet {
        columns,
        per: hints.per,
        found: Found::default(),
        unstated: Vec::new(),
        nodes: BTreeMap::new(),
    };
    unread
        .into_iter()
        .for_each(|heading| sheet.found.remark("Columns that were not read", heading));
    for (row, date) in table.rows().zip(dates) {
        let seller = row.text("provider");
        if wanted.is_some_and(|wanted| !seller.is_some_and(|seller| names::same(seller, wanted))) {
            continue;
        }
        let Some(mut offer) = sheet.offer(&row).map_err(|error| error.at(row.place()))? else {
            continue;
        };
        if let Some(seller) = seller.filter(|_| wanted.is_none() && sellers.len() > 1) {
            offer.instance = format!("{seller} {}", offer.instance);
        }
        sheet.found.offers.push(Offer { date, ..offer });
    }
    sheet.check_basis().map_err(|error| error.at(name))?;
    Ok(Some(sheet.found))
}

/// A quote's date is a label, so one that is no whole date, such as `2026-10`, stays as written.
fn dates(table: &Table) -> Result<Vec<String>> {
    let cells: Vec<_> = table.rows().map(|row| row.text("date").unwrap_or_default()).collect();
    let is_whole = |cell: &&str| {
        let parts: Vec<_> = cell.split(|c: char| !c.is_alphanumeric()).collect();
        crate::files::moment(cell).is_some() || parts.len() >= 3 && parts[0].len() <= 2
    };
    let whole: Vec<_> = cells.iter().copied().filter(is_whole).collect();
    let mut days = crate::files::moments(&whole)
        .map_err(|(_, error)| error.for_key("date").at(table.name()))?
        .into_iter();
    let label = |cell: &&str| {
        is_whole(cell)
            .then(|| days.next())
            .flatten()
            .map_or_else(|| cell.to_string(), |day| day.strftime("%F").to_string())
    };
    Ok(cells.iter().map(label).collect())
}

struct Sheet {
    columns: Vec<PriceColumn>,
    per: Option<Basis>,
    found: Found,
    /// The prices that were taken as a node's without anything saying so: GPU, count and dollars.
    unstated: Vec<(&'static str, u32, f64)>,
    /// The size of each GPU's usual node.
    nodes: BTreeMap<&'static str, u32>,
}

impl Sheet {
    fn offer(&mut self, row: &Row) -> Result<Option<Offer>> {
        let Some(label) = row.text("gpu") else {
            self.found.remark(
                "Left out, as they name no GPU",
                row.place()
                    .rsplit(':')
                    .next()
                    .map(|line| format!("line {line}"))
                    .unwrap_or_default(),
            );
            return Ok(None);
        };
        let memory = row.text("gpu_memory").and_then(split_number).map(|(gigabytes, _)| gigabytes);
        let form = row.text("instance").unwrap_or_default().to_lowercase();
        let form =
            ["sxm", "pcie", "nvl"].into_iter().find(|word| form.contains(word)).unwrap_or_default();
        let Some(gpu) = self.found.gpu(label, format!("{label} {form}").trim(), memory) else {
            return Ok(None);
        };
        if let Some(other) =
            row.text("currency").filter(|money| !["usd", "$"].contains(&&*money.to_lowercase()))
        {
            return Err(Error::new(format!("`{other}` is not USD"))
                .remedy("convert the price")
                .for_key("currency"));
        }
        let stated = row.whole("gpus_per_node")?.or_else(|| count_in(label));
        if !self.nodes.contains_key(gpu) {
            self.nodes.insert(gpu, Topology::load(gpu)?.0.gpus_per_node);
        }
        let count = within("gpus_per_node", stated.unwrap_or(self.nodes[gpu]), 1..=1024)?;
        let (network, network_gbps_per_node) = network(row)?;
        let mut offer = Offer {
            instance: row.text("instance").map_or_else(|| format!("{count}x{gpu}"), String::from),
            region: row.text("region").map(String::from),
            gpu: gpu.into(),
            gpus_per_node: count,
            network,
            network_gbps_per_node,
            max_nodes: row
                .whole("max_nodes")?
                .map(|nodes| within("max_nodes", nodes, 1..=u32::MAX))
                .transpose()?,
            ..Offer::default()
        };
        for column in &self.columns {
            let Some(usd) = price(row, &column.name)? else { continue };
            let usd = match column.basis.or(self.per) {
                Some(Basis::Gpu) => rounded(usd * f64::from(count)),
                _ if stated.is_none() => {
                    let remedy =
                        "add a column gpus_per_node, or use --per gpu if the price is for one GPU";
                    return Err(
                        Error::new("does not say how many GPUs the price is for").remedy(remedy)
                    );
                }
                Some(Basis::Node) => usd,
                None => {
                    self.unstated.push((gpu, count, usd));
                    usd
                }
            };
            let slot = match column.tier.map_or_else(|| tier(row), Ok)? {
                Tier::Spot => &mut offer.spot_usd_per_node_hour,
                Tier::Reserved => &mut offer.reserved_usd_per_node_hour,
                _ => &mut offer.on_demand_usd_per_node_hour,
            };
            // A sheet may show one price both for a GPU and for a node.
            if slot.replace(usd).is_some_and(|other| (other / usd - 1.0).abs() > 0.01) {
                return Err(Error::new("gives a second price on the same terms")
                    .remedy("keep one such column")
                    .for_key(&column.name));
            }
        }
        if Tier::ALL.iter().all(|tier| offer.price(*tier).is_none()) {
            self.found.remark("Left out, as they have no price", offer.instance);
            return Ok(None);
        }
        if stated.is_none() {
            self.found.remark("Taken to come in nodes of the usual size", offer.instance.clone());
        }
        Ok(Some(offer))
    }

    /// Refuses prices that were taken as a node's but are nearer to what one such GPU usually
    /// costs.
    fn check_basis(&mut self) -> Result<()> {
        self.unstated.retain(|(_, count, _)| *count > 1);
        if self.unstated.is_empty() {
            return Ok(());
        }
        let listed: Vec<Offer> =
            Provider::built_in()?.iter().flat_map(|provider| provider.offers.clone()).collect();
        let each =
            |offer: &Offer| Some(offer.price(Tier::OnDemand)? / f64::from(offer.gpus_per_node));
        let usual = |gpu| median(listed.iter().filter(|offer| offer.gpu == gpu).filter_map(each));
        // Halfway between the usual prices of a GPU and of a node, and lower, as quotes undercut
        // lists.
        let doubt = |&(gpu, count, usd): &(_, u32, f64)| {
            Some(usd / (0.5 * usual(gpu)? * f64::from(count).sqrt()))
        };
        if median(self.unstated.iter().filter_map(doubt)).is_some_and(|ratio| ratio < 1.0) {
            return Err(Error::new(
                "does not say whether prices are for a GPU or a node, and they are low for a node",
            )
            .remedy("use --per gpu or --per node"));
        }
        for column in self.columns.iter().filter(|column| column.basis.is_none()) {
            self.found.remark(
                "Taken as the price of a whole node, which --per gpu changes",
                &column.name,
            );
        }
        Ok(())
    }
}

/// The count in `8xH100` or `H100 x 8`.
fn count_in(label: &str) -> Option<u32> {
    let label = label.to_lowercase().replace('×', "x");
    let leading = label.split_once('x').and_then(|(count, _)| count.trim().parse().ok());
    leading.filter(|count| *count < 100).or_else(|| label.rsplit_once(" x")?.1.trim().parse().ok())
}

fn tier(row: &Row) -> Result<Tier> {
    let Some(terms) = row.text("tier") else { return Ok(Tier::OnDemand) };
    tier_of(&words_of(terms)).ok_or_else(|| {
        names::unknown("tier", terms, &["on-demand", "spot", "reserved"]).for_key("tier")
    })
}

fn network(row: &Row) -> Result<(Option<NetworkKind>, Option<Gbps>)> {
    let kind = |text: &str| {
        let words = words_of(&text.to_lowercase());
        match () {
            () if has(&words, &["ib", "ndr", "hdr", "xdr", "edr"]) => {
                Ok(Some(NetworkKind::Infiniband))
            }
            () if has(&words, &["none", "no"]) => Ok(None),
            // On a quote this is plain Ethernet, not the kind that reaches GPU memory.
            () if words == ["ethernet"] => Ok(Some(NetworkKind::Tcp)),
            () => NetworkKind::ALL
                .iter()
                .copied()
                .find(|kind| words.iter().any(|word| word.starts_with(kind.name())))
                .map_or_else(|| text.parse(), Ok)
                .map(Some)
                .map_err(|error| error.for_key("network")),
        }
    };
    let rate = row
        .number("network_gbps")
        .or_else(|_| Ok::<_, Error>(row.parse::<Gbps>("network_gbps")?.map(|rate| rate.0)))?;
    let rate = rate
        .filter(|rate| *rate != 0.0)
        .map(|rate| within("network_gbps", rate, 0.01..=1e6))
        .transpose()?;
    Ok((row.text("network").map(kind).transpose()?.flatten(), rate.map(Gbps)))
}

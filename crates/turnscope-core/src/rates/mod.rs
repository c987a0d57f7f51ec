//! Finds the card that prices a call. A name matches exactly or not at all, and no price stands in for another.

mod list;
mod measurer;

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::HashMap;

use crate::Decimal;
use crate::accounting::RateSource;
use crate::analyze::Pricing;
use crate::measurement::Metrics;
use crate::pricing::{self, Card, Catalog, Cause, Price};
use crate::request::{self, Currency, Fingerprint, Id, Invalid, Label, Limits};
use crate::run::{Call, Name, Setting};
use list::PriceList;

/// The user's rate sources, of which the last that knows a model prices it.
#[derive(Default)]
pub struct Rates {
    sources: Vec<Source>,
}

pub enum Source {
    Catalog(Catalog),
    List(PriceList),
    /// A trace's own three rates, which hold for any model.
    Trace(Pricing),
}

/// The prices of one model at one service tier.
#[derive(Default)]
struct Schedule {
    /// The last one that holds is in force.
    periods: Vec<Period>,
}

#[derive(Default)]
struct Period {
    from_ms: Option<i64>,
    /// Milliseconds into the UTC day, from the first to before the second. It may wrap around midnight.
    daily: Option<(i64, i64)>,
    /// By rising size. Each applies to the whole of a call whose input is above its number, the first to any call.
    tiers: Vec<(u64, Quote)>,
}

/// Calls on one UTC day that no cut separates take the same card, if they have the same setting.
#[derive(Default)]
pub struct Cuts {
    /// A price applies above each of these.
    pub input_sizes: BTreeSet<u64>,
    /// A price applies from each of these, in milliseconds into the UTC day.
    pub times_of_day: BTreeSet<i64>,
}

/// The prices that apply to a call.
#[derive(Clone)]
pub struct Quote {
    /// The model's name, with a suffix for a tier or date that has a card of its own.
    pub name: Name,
    /// `None` if there is no price for that name.
    pub card: Option<Arc<Card>>,
    pub web_search: Option<Decimal>,
}

impl Source {
    /// The public list prices that are built in.
    pub fn built_in() -> Self {
        Self::List(PriceList::built_in())
    }

    /// Reads a rate catalog, or a genai-prices data file.
    pub fn parse(json: &[u8]) -> Result<Self, Invalid> {
        if json.trim_ascii_start().starts_with(b"[") {
            return PriceList::parse(json).map(Self::List);
        }
        let catalog: Catalog = request::parse(json, Limits::Local)?;
        catalog.validate()?;
        Ok(Self::Catalog(catalog))
    }

    fn currency(&self) -> &Currency {
        static USD: Currency = Currency::USD;
        match self {
            Self::Catalog(catalog) => &catalog.currency,
            Self::List(_) => &USD,
            Self::Trace(pricing) => &pricing.currency,
        }
    }

    fn schedule(&self, setting: &Setting) -> Option<Schedule> {
        let model = setting.model.as_deref();
        match self {
            Self::Catalog(catalog) => from_catalog(catalog, setting, model?),
            Self::List(list) => list.schedule(setting, model?),
            Self::Trace(pricing) => {
                let name = model.unwrap_or("unknown");
                let quote = Quote {
                    name: name.into(),
                    card: Some(Card { model: Label::fit(name), ..pricing.card() }.into()),
                    web_search: None,
                };
                Some(Schedule { periods: vec![Period { tiers: vec![(0, quote)], ..Period::default() }] })
            }
        }
    }
}

impl Rates {
    pub fn new(sources: Vec<Source>) -> Result<Self, Invalid> {
        match sources.iter().map(Source::currency).find(|&currency| currency != sources[0].currency()) {
            Some(other) => {
                let (first, other) = (sources[0].currency().as_str(), other.as_str());
                Err(Invalid::new(
                    "mixed_currencies",
                    format!("the rates mix {first} and {other}; give them in one currency"),
                ))
            }
            None => Ok(Self { sources }),
        }
    }

    /// `None` when there are no rates.
    pub fn currency(&self) -> Option<&Currency> {
        self.sources.first().map(Source::currency)
    }

    pub fn describe(&self) -> Option<RateSource> {
        let origins = self.sources.iter().map(|source| match source {
            Source::Catalog(catalog) => (catalog.source.as_str(), catalog.as_of.as_str()),
            Source::List(list) => (list.source, list.as_of),
            Source::Trace(_) => ("the trace's own pricing", "undated"),
        });
        let (sources, dates): (Vec<_>, Vec<_>) = origins.unzip();
        (!sources.is_empty()).then(|| RateSource { source: sources.join(", then "), as_of: dates.join(", ") })
    }

    /// Names the whole of every source, so that runs on different models still compare.
    pub fn assumptions_id(&self) -> Id {
        let id = |source: &Source| match source {
            Source::Catalog(catalog) => catalog.assumptions_id(),
            Source::List(list) => list.assumptions_id(),
            Source::Trace(pricing) => pricing.attribution().assumptions_id,
        };
        match &self.sources[..] {
            [only] => id(only),
            several => Id::fit(Fingerprint::of_json(&several.iter().map(id).collect::<Vec<_>>()).as_str()),
        }
    }

    /// A cost is known by the whole rate source, and not by the cards that it happened to use.
    pub fn attribute(&self, metrics: &mut Metrics) {
        if let Some(cost) = &mut metrics.cost {
            cost.assumptions_id = self.assumptions_id();
        }
    }

    /// Where any price changes, apart from at midnight UTC.
    pub fn cuts(&self) -> Cuts {
        let mut cuts = Cuts::default();
        for source in &self.sources {
            match source {
                Source::Catalog(catalog) => cuts.input_sizes.extend(
                    catalog.cards.iter().filter_map(|card| card.model.rsplit_once("@above-")?.1.parse::<u64>().ok()),
                ),
                Source::List(list) => list.add_cuts(&mut cuts),
                Source::Trace(_) => {}
            }
        }
        cuts
    }

    pub fn pricer(&self) -> Pricer<'_> {
        Pricer { rates: self, positions: HashMap::default(), schedules: Vec::new(), latest: None }
    }
}

/// Looks up prices, and remembers what it found.
pub struct Pricer<'r> {
    rates: &'r Rates,
    positions: HashMap<Arc<Setting>, usize>,
    /// Each with the quote for calls that it does not cover.
    schedules: Vec<(Schedule, Quote)>,
    /// Most calls share the previous call's setting, which saves hashing it.
    latest: Option<(Arc<Setting>, usize)>,
}

impl Pricer<'_> {
    pub fn quote(&mut self, call: &Call) -> &Quote {
        let position = self.position(&call.setting);
        let (schedule, unpriced) = &self.schedules[position];
        schedule.quote(call).unwrap_or(unpriced)
    }

    fn position(&mut self, setting: &Arc<Setting>) -> usize {
        if let Some((latest, position)) = &self.latest
            && Arc::ptr_eq(latest, setting)
        {
            return *position;
        }
        let position = *self.positions.entry(setting.clone()).or_insert_with(|| {
            let model = setting.model.as_deref();
            let schedule = self.rates.sources.iter().rev().find_map(|source| source.schedule(setting));
            // A call whose date or size leaves its price open must not take the name of the base card.
            let name = (tiered(model.unwrap_or("unknown"), setting)
                + if schedule.is_some() { "@unknown-tier" } else { "" })
            .into();
            self.schedules.push((schedule.unwrap_or_default(), Quote { name, card: None, web_search: None }));
            self.schedules.len() - 1
        });
        self.latest = Some((setting.clone(), position));
        position
    }
}

impl Quote {
    /// What the call's web searches cost, if that is known.
    pub fn search_fee(&self, call: &Call) -> Option<Decimal> {
        self.web_search.as_ref().map(|each| each * &call.web_searches.into())
    }

    /// Prices a call's tokens and web searches.
    pub fn price(&self, call: &Call) -> (Price, Vec<Cause>) {
        let (mut price, mut causes) =
            call.with_write_classes(|classes| pricing::price(&call.tokens, classes, self.card.as_deref()));
        if call.web_searches > 0 {
            price.add(&Price::fee(self.search_fee(call).as_ref()));
            causes.extend(self.web_search.is_none().then_some(Cause::UnknownCharge));
        }
        (price, causes)
    }
}

impl Schedule {
    fn quote(&self, call: &Call) -> Option<&Quote> {
        let period = match (call.at_ms, &self.periods[..]) {
            (Some(at_ms), periods) => periods.iter().rfind(|period| period.holds(at_ms))?,
            (None, [only]) if only.from_ms.is_none() && only.daily.is_none() => only,
            (None, _) => return None,
        };
        let (_, base) = period.tiers.first()?;
        let Some((first_step, _)) = period.tiers.get(1) else { return Some(base) };
        // A sum of calls shows that none of them passed a step only if the sum itself did not.
        let own = call.tokens.input.filter(|input| call.lump.is_none() || input <= first_step);
        let input = call.typical_input.map(u64::from).or(own)?;
        Some(period.tiers[1..].iter().rfind(|&&(above, _)| input > above).map_or(base, |(_, quote)| quote))
    }
}

impl Period {
    fn holds(&self, at_ms: i64) -> bool {
        let time = at_ms.rem_euclid(86_400_000);
        let in_hours = |(from, to)| if from <= to { (from..to).contains(&time) } else { !(to..from).contains(&time) };
        self.from_ms.is_none_or(|from_ms| at_ms >= from_ms) && self.daily.is_none_or(in_hours)
    }
}

/// `gpt-5.4@flex` for a call outside the standard service tier.
fn tiered(model: &str, setting: &Setting) -> String {
    setting.service_tier.as_ref().map_or(model.into(), |tier| format!("{model}@{tier}"))
}

/// The name as it stands, then without its date stamp: `-20250929`, `@20250929` or `-2025-09-29`.
fn spellings(model: &str) -> impl Iterator<Item = &str> {
    let unstamped = ["-%Y%m%d", "@%Y%m%d", "-%Y-%m-%d"].into_iter().find_map(|format| {
        // `%Y` is two characters shorter than a year, and the other two fields keep their length.
        let (name, stamp) = model.split_at_checked(model.len().checked_sub(format.len() + 2)?)?;
        jiff::civil::Date::strptime(format, stamp).ok().filter(|date| (2000..2100).contains(&date.year())).map(|_| name)
    });
    std::iter::once(model).chain(unstamped)
}

/// A catalog prices a long context with a second card, named like `gpt-5.4@above-272000`.
fn from_catalog(catalog: &Catalog, setting: &Setting, model: &str) -> Option<Schedule> {
    spellings(model).find_map(|spelling| {
        let wanted = tiered(spelling, setting);
        let fits = |card: &&Card| {
            setting.provider.as_ref().is_none_or(|provider| card.provider.eq_ignore_ascii_case(provider))
        };
        let steps = catalog.cards.iter().filter(fits).filter_map(|card| {
            let suffix = card.model.strip_prefix(&wanted)?;
            let above =
                if suffix.is_empty() { None } else { Some(suffix.strip_prefix("@above-")?.parse::<u64>().ok()?) };
            let name = tiered(model, setting) + suffix;
            let card = Card { model: Label::fit(&name), ..card.clone() };
            Some((above, Quote { name: name.into(), card: Some(card.into()), web_search: None }))
        });
        let mut steps: Vec<_> = steps.collect();
        steps.sort_by_key(|&(above, _)| above);
        // Two base cards are two providers', and the call does not say which it used.
        (steps.iter().filter(|(above, _)| above.is_none()).count() == 1).then(|| {
            let tiers = steps.into_iter().map(|(above, quote)| (above.unwrap_or(0), quote)).collect();
            Schedule { periods: vec![Period { tiers, ..Period::default() }] }
        })
    })
}

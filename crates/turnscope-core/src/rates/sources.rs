//! The user's sources of rates, and which of them prices a model.

use std::sync::OnceLock;

use itertools::Itertools;

use super::catalog;
use super::list::PriceList;
use super::origin::RateSource;
use super::schedule::{ANY_PROVIDER, Quote, Schedule, Tier, base_card_name, setting_named};
use crate::measurement::Attribution;
use crate::pricing::{Card, Catalog, FlatRates};
use crate::request::{self, Currency, Fingerprint, Id, Invalid, Label, Limits};
use crate::run::{Fee, Setting};

/// The last source that knows a model prices it.
#[derive(Default)]
pub struct Rates {
    pub(super) sources: Vec<Source>,
    /// The user did not name these, so they are for people to read and must stay out of evidence.
    is_fallback: bool,
    /// Hashing a whole price list takes a while.
    assumptions_id: OnceLock<Id>,
}

pub enum Source {
    Catalog(Catalog),
    /// The catalog inside an accounting request, which prices only a call with a card's very names.
    Request(Catalog),
    List(PriceList),
    /// A trace's own three rates, which hold for any model.
    Trace(FlatRates),
}

impl Source {
    /// Reads a rate catalog, or a genai-prices data file.
    pub fn parse(json: &[u8]) -> Result<Self, Invalid> {
        if PriceList::recognises(json) {
            return PriceList::parse(json).map(Self::List);
        }
        let catalog: Catalog = request::parse(json, Limits::Local)?;
        catalog.validate()?;
        Ok(Self::Catalog(catalog))
    }

    fn currency(&self) -> &Currency {
        static USD: Currency = Currency::USD;
        match self {
            Self::Catalog(catalog) | Self::Request(catalog) => &catalog.currency,
            Self::List(_) => &USD,
            Self::Trace(pricing) => &pricing.currency,
        }
    }

    pub(super) fn origin(&self) -> RateSource {
        let own = |source: &str, as_of: &str| RateSource {
            source: source.into(),
            as_of: as_of.into(),
            is_list: false,
        };
        match self {
            Self::Catalog(catalog) | Self::Request(catalog) => own(&catalog.source, &catalog.as_of),
            Self::List(list) => list.origin(),
            Self::Trace(_) => own("the trace's own pricing", "undated"),
        }
    }

    fn schedule(&self, setting: &Setting) -> Option<Schedule> {
        let model = setting.model.as_deref();
        match self {
            Self::Catalog(catalog) => catalog::schedule(catalog, setting, model?),
            Self::Request(catalog) => catalog::exact_schedule(catalog, setting),
            Self::List(list) => list.schedule(setting, model?),
            Self::Trace(pricing) => {
                let name = model.unwrap_or("unknown");
                let quote = Quote {
                    name: name.into(),
                    card: Some(Card { model: Label::fit(name), ..pricing.card() }.into()),
                    web_search: None,
                };
                Some(Schedule::constant(name.into(), vec![Tier { above: 0, quote }]))
            }
        }
    }
}

impl Rates {
    pub fn new(sources: Vec<Source>) -> Result<Self, Invalid> {
        match sources
            .iter()
            .map(Source::currency)
            .find(|&currency| currency != sources[0].currency())
        {
            Some(other) => {
                let first = sources[0].currency().as_str();
                let other = other.as_str();
                Err(Invalid::new(
                    "mixed_currencies",
                    format!("the rates mix {first} and {other}; give them in one currency"),
                ))
            }
            None => Ok(Self { sources, ..Self::default() }),
        }
    }

    /// The same rates for a report that people read, where the user did not name them for it.
    pub fn into_fallback(self) -> Self {
        Self { is_fallback: true, ..self }
    }

    /// Those inside an accounting request.
    pub fn of_request(catalog: Option<&Catalog>) -> Self {
        Self {
            sources: catalog.cloned().map(Source::Request).into_iter().collect(),
            ..Self::default()
        }
    }

    /// `None` when there are no rates.
    pub fn currency(&self) -> Option<&Currency> {
        self.sources.first().map(Source::currency)
    }

    /// Fees that name no currency are in that of the rates.
    pub fn require_currency_of(
        &self,
        fees: &[Fee],
        named: Option<&Currency>,
    ) -> Result<(), Invalid> {
        if !fees.is_empty() && named.zip(self.currency()).is_some_and(|(a, b)| a != b) {
            let message = "the charges are in another currency than the rates";
            return Err(Invalid::at("mixed_currencies", "/charges", message));
        }
        Ok(())
    }

    pub fn describe(&self) -> Option<RateSource> {
        let origins = self.sources.iter().map(Source::origin).collect_vec();
        (!origins.is_empty()).then(|| RateSource {
            source: origins.iter().map(|origin| &origin.source).join(", then "),
            as_of: origins.iter().map(|origin| &origin.as_of).join(", "),
            is_list: origins.iter().all(|origin| origin.is_list),
        })
    }

    /// Names the whole of every source, so that runs on different models still compare.
    pub fn assumptions_id(&self) -> Id {
        let id = |source: &Source| match source {
            Source::Catalog(catalog) | Source::Request(catalog) => catalog.assumptions_id(),
            Source::List(list) => list.assumptions_id(),
            Source::Trace(pricing) => pricing.assumptions_id(),
        };
        let of_all = || match &self.sources[..] {
            [only] => id(only),
            several => {
                Id::fit(Fingerprint::of_json(&several.iter().map(id).collect_vec()).as_str())
            }
        };
        self.assumptions_id.get_or_init(of_all).clone()
    }

    /// What a measured cost is known by: the whole rate source, and not the cards that it happened
    /// to use. Rates that the user did not name give no measured cost.
    pub fn attribution(&self) -> Option<Attribution> {
        if self.is_fallback {
            return None;
        }
        Some(Attribution::modeled(self.currency()?, self.assumptions_id()))
    }

    /// A request that TurnScope wrote names each model as its card, with the tier and the date in
    /// that name.
    pub(super) fn schedule(&self, setting: &Setting) -> Option<(&Source, Schedule)> {
        let is_exact = matches!(self.sources[..], [Source::Request(_)]);
        self.schedule_as_named(setting).or_else(|| {
            let name = setting
                .model
                .as_deref()
                .filter(|name| name.contains('@') && setting.service_tier.is_none() && !is_exact)?;
            let provider = setting.provider.as_deref().unwrap_or(ANY_PROVIDER);
            self.schedule_as_named(&setting_named(provider, base_card_name(name)))
        })
    }

    fn schedule_as_named(&self, setting: &Setting) -> Option<(&Source, Schedule)> {
        let mut known = self
            .sources
            .iter()
            .rev()
            .filter_map(|source| Some((source, source.schedule(setting)?)));
        let (source, mut schedule) = known.next()?;
        // A catalog has no place for the fee of a web search, so that stays what an earlier source
        // says.
        if matches!(source, Source::Catalog(_)) {
            let fee = known
                .find_map(|(_, earlier)| earlier.periods.last()?.tiers[0].quote.web_search.clone());
            for tier in schedule.periods.iter_mut().flat_map(|period| &mut period.tiers) {
                tier.quote.web_search = fee.clone();
            }
        }
        Some((source, schedule))
    }
}

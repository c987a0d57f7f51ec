//! Prices in the genai-prices data format: the built-in list, or a file of the user's.
//!
//! Only its data is used. Its own matching goes by prefix and substring, and falls back to standard rates.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::OnceLock;

use itertools::Itertools;
use jiff::civil::{Date, Time};
use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use super::{Cuts, Period, Quote, Schedule, spellings, tiered};
use crate::Decimal;
use crate::pricing::{Card, ClassRate};
use crate::request::{Fingerprint, Id, Invalid, Label, Rate};
use crate::run::Setting;

pub struct PriceList {
    pub(super) source: &'static str,
    pub(super) as_of: &'static str,
    json: Cow<'static, [u8]>,
    providers: Vec<Provider>,
}

#[derive(Deserialize)]
struct Provider {
    id: String,
    /// Set on the providers that make models, as against those that only host them.
    model_match: Option<serde::de::IgnoredAny>,
    #[serde(default)]
    fallback_model_providers: Vec<String>,
    /// Parsed on first use: a run needs one or two of the fifty providers.
    #[serde(rename = "models")]
    models_json: Box<RawValue>,
    #[serde(skip)]
    models: OnceLock<Vec<Model>>,
}

#[derive(Deserialize)]
struct Model {
    id: String,
    #[serde(rename = "match")]
    rule: Value,
    prices: History,
    #[serde(default)]
    price_variants: Vec<Dated>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum History {
    Changing(Vec<Dated>),
    Constant(Box<Prices>),
}

#[derive(Clone, Default, Deserialize)]
struct Dated {
    /// For a variant, the request settings under which it applies.
    #[serde(default)]
    when: BTreeMap<String, Value>,
    #[serde(default)]
    constraint: Constraint,
    prices: Prices,
}

#[derive(Clone, Default, Deserialize)]
struct Constraint {
    start_date: Option<Date>,
    start_time: Option<String>,
    end_time: Option<String>,
}

#[derive(Clone, Default, Deserialize)]
struct Prices {
    input_mtok: Option<Stepped>,
    output_mtok: Option<Stepped>,
    cache_read_mtok: Option<Stepped>,
    cache_write_mtok: Option<Stepped>,
    cache_write_1h_mtok: Option<Stepped>,
    web_searches_kcount: Option<Decimal>,
    /// Charges that a card cannot hold.
    requests_kcount: Option<Value>,
    output_reasoning_mtok: Option<Value>,
}

#[derive(Clone, Deserialize)]
#[serde(untagged)]
enum Stepped {
    Flat(Rate),
    Tiered { base: Rate, tiers: Vec<Step> },
}

#[derive(Clone, Deserialize)]
struct Step {
    start: u64,
    price: Rate,
}

impl PriceList {
    pub(super) fn built_in() -> Self {
        let json = include_bytes!(concat!(env!("OUT_DIR"), "/prices.json"));
        let providers = serde_json::from_slice(json).expect("the built-in prices parse");
        Self { source: env!("PRICES_SOURCE"), as_of: env!("PRICES_AS_OF"), json: json.into(), providers }
    }

    pub(super) fn parse(json: &[u8]) -> Result<Self, Invalid> {
        let invalid =
            |path: String, error| Invalid::at("invalid_rates", path, format!("not genai-prices data: {error}"));
        let providers: Vec<Provider> = serde_json::from_slice(json).map_err(|error| invalid(String::new(), error))?;
        for (index, provider) in providers.iter().enumerate() {
            let models = serde_json::from_str(provider.models_json.get());
            let models = models.map_err(|error| invalid(format!("/{index}/models"), error))?;
            provider.models.get_or_init(|| models);
        }
        Ok(Self { source: "a genai-prices data file", as_of: "undated", json: json.to_vec().into(), providers })
    }

    pub(super) fn assumptions_id(&self) -> Id {
        Id::fit(Fingerprint::of(&self.json).as_str())
    }

    pub(super) fn add_cuts(&self, cuts: &mut Cuts) {
        for dated in self
            .providers
            .iter()
            .flat_map(Provider::models)
            .flat_map(|model| model.history().into_iter().chain(model.price_variants.clone()))
        {
            cuts.input_sizes.extend(dated.prices.steps());
            cuts.times_of_day.extend(
                [dated.constraint.start_time, dated.constraint.end_time]
                    .iter()
                    .flatten()
                    .filter_map(|time| time_of_day(time)),
            );
        }
    }

    /// A provider that is in the list charges its own prices. For any other, the list price is the model maker's.
    pub(super) fn schedule(&self, setting: &Setting, model: &str) -> Option<Schedule> {
        let named = |id: &str| self.providers.iter().find(|provider| provider.id == id);
        let providers: Vec<_> = match setting.provider.as_deref().and_then(named) {
            Some(own) => {
                std::iter::once(own).chain(own.fallback_model_providers.iter().filter_map(|id| named(id))).collect()
            }
            None => self.providers.iter().filter(|provider| provider.model_match.is_some()).collect(),
        };
        let (provider, found) = providers.into_iter().find_map(|provider| Some((provider, provider.find(model)?)))?;
        let provider = Label::fit(setting.provider.as_deref().unwrap_or(&provider.id));
        found.schedule(&provider, &tiered(model, setting), setting.service_tier.as_deref())
    }
}

impl Provider {
    fn models(&self) -> &[Model] {
        self.models.get_or_init(|| serde_json::from_str(self.models_json.get()).expect("the built-in prices parse"))
    }

    fn find(&self, name: &str) -> Option<&Model> {
        let models = self.models();
        spellings(name).find_map(|name| {
            models
                .iter()
                .find(|model| model.id == name)
                .or_else(|| models.iter().find(|model| lists(&model.rule, name)))
        })
    }
}

/// Whether a match rule spells out this very name. A prefix or substring in a rule counts as a whole name only.
fn lists(rule: &Value, name: &str) -> bool {
    rule.as_object().into_iter().flatten().any(|(test, operand)| match (test.as_str(), operand) {
        ("equals" | "starts_with" | "contains", Value::String(alias)) => alias == name,
        ("or", Value::Array(rules)) => rules.iter().any(|rule| lists(rule, name)),
        _ => false,
    })
}

impl Model {
    fn history(&self) -> Vec<Dated> {
        match &self.prices {
            History::Changing(history) => history.clone(),
            History::Constant(prices) => vec![Dated { prices: Prices::clone(prices), ..Dated::default() }],
        }
    }

    fn schedule(&self, provider: &Label, name: &str, service_tier: Option<&str>) -> Option<Schedule> {
        let standard = self.history();
        let latest = &standard.last()?.prices;
        let applies = |variant: &&Dated| {
            let is_tier = |(key, value): (&String, &Value)| {
                matches!(&key[..], "service_tier" | "processing") && value.as_str() == service_tier
            };
            variant.when.len() == 1 && variant.when.iter().all(is_tier)
        };
        let history: Vec<_> = match service_tier {
            None => standard.iter().collect(),
            Some(_) => self.price_variants.iter().filter(applies).collect(),
        };
        let periods = history.iter().map(|dated| {
            let Constraint { start_date, start_time, end_time } = &dated.constraint;
            let mut name = name.to_owned();
            if history.len() > 1 {
                name.extend(start_date.map(|date| format!("@from-{date}")));
                name.extend(start_time.as_ref().map(|time| format!("@daily-{time}")));
            }
            let daily = start_time.as_deref().zip(end_time.as_deref());
            Some(Period {
                from_ms: start_date
                    .and_then(|date| jiff::tz::TimeZone::UTC.to_timestamp(date.into()).ok())
                    .map(|day| day.as_millisecond()),
                daily: match daily {
                    Some((from, to)) => Some((time_of_day(from)?, time_of_day(to)?)),
                    None => None,
                },
                tiers: dated.prices.quotes(
                    provider,
                    &name,
                    if service_tier.is_some() { latest } else { &dated.prices },
                ),
            })
        });
        Some(Schedule { periods: periods.collect::<Option<_>>()? }).filter(|schedule| !schedule.periods.is_empty())
    }
}

fn time_of_day(utc: &str) -> Option<i64> {
    let time: Time = utc.trim_end_matches('Z').parse().ok()?;
    Some(time.duration_since(Time::midnight()).as_secs() * 1000)
}

impl Prices {
    fn steps(&self) -> impl Iterator<Item = u64> {
        let rates = [
            &self.input_mtok,
            &self.output_mtok,
            &self.cache_read_mtok,
            &self.cache_write_mtok,
            &self.cache_write_1h_mtok,
        ];
        let tiers = rates.into_iter().flatten().flat_map(|rate| match rate {
            Stepped::Flat(_) => &[][..],
            Stepped::Tiered { tiers, .. } => tiers,
        });
        tiers.map(|step| step.start)
    }

    /// One quote for each context tier. `standard` shows what a service tier's own prices leave out.
    fn quotes(&self, provider: &Label, name: &str, standard: &Prices) -> Vec<(u64, Quote)> {
        let steps = std::iter::once(0).chain(self.steps()).chain(standard.steps()).sorted().dedup();
        let fits_a_card = standard.requests_kcount.is_none() && standard.output_reasoning_mtok.is_none();
        let quote = |above| {
            let name = if above == 0 { name.into() } else { format!("{name}@above-{above}") };
            let is_listed = fits_a_card && (above == 0 || self.steps().contains(&above));
            let card = is_listed.then(|| self.card(provider.clone(), Label::fit(&name), above, standard).into());
            let each_thousand = self.web_searches_kcount.as_ref().or(standard.web_searches_kcount.as_ref());
            (
                above,
                Quote { name: name.into(), card, web_search: each_thousand.map(|price| price * &Decimal::new(1, 3)) },
            )
        };
        steps.map(quote).collect()
    }

    fn card(&self, provider: Label, model: Label, above: u64, standard: &Prices) -> Card {
        let rate = |stepped: &Option<Stepped>| match stepped.as_ref()? {
            Stepped::Flat(rate) => Some(rate.clone()),
            Stepped::Tiered { base, tiers } => {
                let step = tiers.iter().filter(|step| step.start <= above).max_by_key(|step| step.start);
                Some(step.map_or(base, |step| &step.price).clone())
            }
        };
        let (write, hour) = match standard.cache_write_mtok {
            Some(_) => (rate(&self.cache_write_mtok), rate(&self.cache_write_1h_mtok)),
            None => (rate(&self.input_mtok), rate(&self.input_mtok)),
        };
        let classes = [("5m", write.clone()), ("1h", hour)].into_iter();
        Card {
            provider,
            model,
            input_per_million: rate(&self.input_mtok),
            cache_read_per_million: rate(&self.cache_read_mtok),
            // Where the lifetime sets the price, a write of unknown lifetime has no one rate.
            cache_write_per_million: write.filter(|_| standard.cache_write_1h_mtok.is_none()),
            output_per_million: rate(&self.output_mtok),
            cache_write_classes: classes
                .filter_map(|(class, rate)| Some(ClassRate { class: Label::fit(class), per_million: rate? }))
                .collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_built_in_provider_parses() {
        let built_in = super::PriceList::built_in();
        assert!(super::PriceList::parse(&built_in.json).is_ok_and(|list| list.providers.len() > 40));
    }
}

//! Prices as plain rates for each token. Advice and diffs weigh millions of parts of calls, and
//! calls that were never made, so they multiply in floating point what `pricing` gave them once.

use foldhash::HashMap;

use crate::rates::{Pricer, Quote, Rates};
use crate::run::{Call, Name, Setting, Sizes, Tokens, Total};
use crate::selection::Scope;

/// For one token, or one search. Where a rate is not certain, it is the cheapest that it could be.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct UnitRates {
    pub fresh: f64,
    pub read: f64,
    /// For five minutes, or for a time that is not known.
    pub write: f64,
    pub hour_write: f64,
    pub output: f64,
    pub search: f64,
    /// There is no price, or the cost may be over twice what these rates give.
    pub is_doubtful: bool,
}

/// How some input was billed.
#[derive(Clone, Copy, Default)]
pub struct Layers {
    pub fresh: u64,
    pub read: u64,
    pub write: u64,
    pub hour_write: u64,
}

/// Sorts calls into classes whose tokens take the same rates.
pub struct Meter<'r> {
    pricer: Pricer<'r>,
    scope: &'r Scope,
    /// They take the place of every price.
    fixed: Option<UnitRates>,
    classes: Vec<UnitRates>,
    positions: HashMap<ClassKey, usize>,
    /// Most calls are in the class of the call before them, which saves hashing.
    latest: Option<(ClassKey, usize)>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct ClassKey {
    provider: Option<Name>,
    quote: Name,
    knows_cache_read: bool,
    knows_cache_write: bool,
    knows_lifetimes: bool,
}

impl Layers {
    pub fn of(total: &Total) -> Self {
        let hour_write = total.hour_part().unwrap_or(0);
        Self {
            fresh: total.input().saturating_sub(total.tokens.cached()),
            read: total.tokens.cache_read.unwrap_or(0),
            write: total.tokens.cache_write.unwrap_or(0) - hour_write,
            hour_write,
        }
    }

    pub fn unread(&self) -> u64 {
        self.fresh + self.write + self.hour_write
    }
}

impl UnitRates {
    /// Counts tokens in place of money.
    pub const TOKENS: Self = Self {
        fresh: 1.0,
        read: 1.0,
        write: 1.0,
        hour_write: 1.0,
        output: 1.0,
        search: 0.0,
        is_doubtful: false,
    };
    /// The proportions that most price lists have. They only rank, where there is no price.
    pub const TYPICAL: Self =
        Self { fresh: 1.0, read: 0.1, write: 1.25, hour_write: 2.0, output: 5.0, ..Self::TOKENS };

    fn new(quote: &Quote, setting: &Setting, key: &ClassKey) -> Self {
        let cost = |total: Total| quote.price(&total, setting).0.at_least().to_f64();
        let of_tokens = |tokens| cost(Total::of_tokens(tokens));
        let one = Tokens { input: Some(1), ..Tokens::ZERO };
        let write = |hour| {
            let tokens = Tokens { cache_write: Some(1), ..one };
            cost(Total {
                tokens,
                hour_write: key.knows_lifetimes.then_some(hour),
                ..Total::default()
            })
        };
        let fresh = Tokens {
            cache_read: key.knows_cache_read.then_some(0),
            cache_write: key.knows_cache_write.then_some(0),
            ..one
        };
        let bounds = quote.price(&Total::of_tokens(fresh), setting).0.bounds();
        Self {
            is_doubtful: bounds.is_none_or(|bounds| bounds.upper > &bounds.lower + &bounds.lower),
            fresh: of_tokens(fresh),

            read: of_tokens(Tokens { cache_read: Some(1), ..one }),
            write: write(0),
            hour_write: write(1),
            output: of_tokens(Tokens { output: Some(1), ..Tokens::ZERO }),
            search: cost(Total { web_searches: 1, ..Total::of_tokens(Tokens::ZERO) }),
        }
    }

    fn unread_cost(&self, layers: &Layers) -> f64 {
        layers.fresh as f64 * self.fresh
            + layers.write as f64 * self.write
            + layers.hour_write as f64 * self.hour_write
    }

    /// What a token that was not read from the cache cost on average.
    pub fn unread_rate(&self, total: &Total) -> f64 {
        let layers = Layers::of(total);
        match layers.unread() {
            0 => self.fresh,
            tokens => self.unread_cost(&layers) / tokens as f64,
        }
    }

    /// Nothing that takes these rates adds to a bill.
    pub fn are_zero(&self) -> bool {
        self.fresh + self.read + self.write + self.output + self.search == 0.0
    }

    pub fn input_cost(&self, total: &Total) -> f64 {
        let layers = Layers::of(total);
        self.unread_cost(&layers) + layers.read as f64 * self.read
    }

    pub fn cost(&self, total: &Total) -> f64 {
        self.input_cost(total)
            + total.output() as f64 * self.output
            + total.web_searches as f64 * self.search
    }
}

impl<'r> Meter<'r> {
    /// The class of the calls that the scope leaves out. They cost nothing.
    pub const OUTSIDE: usize = 0;

    pub fn new(rates: &'r Rates, scope: &'r Scope, fixed: Option<UnitRates>) -> Self {
        Self {
            pricer: rates.pricer(),
            scope,
            fixed,
            classes: vec![UnitRates::default()],
            positions: HashMap::default(),
            latest: None,
        }
    }

    pub fn classes(&mut self, calls: &[Call]) -> Vec<usize> {
        let class = |call: &Call| {
            if self.scope.holds_call(call) {
                self.class(call, call.prompt_sizes())
            } else {
                Self::OUTSIDE
            }
        };
        calls.iter().map(class).collect()
    }

    pub fn rates(&self, class: usize) -> &UnitRates {
        &self.classes[class]
    }

    /// The rates that the call would have had with an input of this size.
    pub fn rates_at(&mut self, call: &Call, input: u64) -> UnitRates {
        let class = self.class(call, Sizes::of_prompt(Some(input)));
        self.classes[class]
    }

    /// Its own rates, whether or not the scope holds it.
    pub fn rates_of(&mut self, call: &Call) -> UnitRates {
        let class = self.class(call, call.prompt_sizes());
        self.classes[class]
    }

    fn class(&mut self, call: &Call, prompt: Sizes) -> usize {
        let quote = self.pricer.quote(&call.setting, call.at_ms, prompt);
        let key = ClassKey {
            provider: call.setting.provider.clone(),
            quote: quote.name.clone(),
            knows_cache_read: call.tokens.cache_read.is_some(),
            knows_cache_write: call.tokens.cache_write.is_some(),
            knows_lifetimes: call.total().hour_part().is_some(),
        };
        self.latest.take_if(|(known, _)| *known != key);
        let &mut (_, position) = self.latest.get_or_insert_with(|| {
            let position = *self.positions.entry(key.clone()).or_insert_with(|| {
                self.classes
                    .push(self.fixed.unwrap_or_else(|| UnitRates::new(quote, &call.setting, &key)));
                self.classes.len() - 1
            });
            (key, position)
        });
        position
    }
}

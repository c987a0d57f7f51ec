//! What changed between two selections.

use itertools::Itertools;
use turnscope_core::diff::{
    Diff, Factor, FactorChange, ItemChange, Shape, SideReport, Spread, Unit,
};
use turnscope_core::{Decimal, counted};

use crate::basics;
use crate::bill::Bill;
use crate::document::{Block, Column, Document, Table, Tone};
use crate::figures::{UNKNOWN, at_least, capitalized, count, in_words, money, share, signed};
use crate::names::{item_name, shorten};
use crate::sheet::Cell;
use crate::{Render, Sheet};

/// A factor is named in the first sentence if it is this much of all the movement.
const NOTABLE_SHARE: f64 = 0.14;
/// It must also be this much of the earlier total.
const NOTICEABLE_SHARE: f64 = 0.01;
const NO_EXPERIMENT: &str =
    "This is no experiment: the work differed too. `turnscope study` holds the tasks equal.";
const PARTLY_KNOWN: &str = "Only what is known of each side is compared.";
const IN_TOKENS: &str =
    "The amounts are tokens, since over a tenth of one side has no known price.";

pub struct DiffView<'a> {
    pub diff: &'a Diff,
    /// Its sides are the arms of a study, which ran the same tasks.
    pub is_experiment: bool,
}

/// "twice the", "40% more" or "40% fewer". `less` is the word for a fall.
fn how_much(before: Option<f64>, after: Option<f64>, less: &str) -> String {
    match after.unwrap_or(0.0) / before.unwrap_or(0.0) {
        ratio if !ratio.is_finite() => "more".into(),
        1.95..2.05 => "twice the".into(),
        ratio @ 2.05.. => format!("{} times the", format!("{ratio:.1}").trim_end_matches(".0")),
        ratio @ 1.0.. => format!("{:.0}% more", (ratio - 1.0) * 100.0),
        ratio => format!("{:.0}% {less}", (1.0 - ratio) * 100.0),
    }
}

fn factor_name(factor: Factor) -> &'static str {
    match factor {
        Factor::Runs => "Runs",
        Factor::Calls => "Calls a run",
        Factor::Context => "Input a call",
        Factor::Output => "Output a call",
        Factor::Cache => "Cache hits",
        Factor::Model => "Main model",
        Factor::Price => "Rates and fees",
    }
}

fn factor_value(factor: Factor, side: &SideReport) -> String {
    let shape = &side.shape;
    let mean = |mean: Option<f64>| mean.map(|mean| count(mean.round() as u64)).unwrap_or_default();
    match factor {
        Factor::Runs => count(shape.runs as u64),
        Factor::Calls => shape.calls_a_run.map(|calls| format!("{calls:.1}")).unwrap_or_default(),
        Factor::Context => mean(shape.input_a_call),
        Factor::Output => mean(shape.output_a_call),
        Factor::Cache => share(side.basics.totals.cache_hit_rate),
        Factor::Model => {
            let part = shape
                .main_model_share
                .filter(|&part| part < 0.995)
                .map(|part| format!(" {:.0}%", part * 100.0));
            format!(
                "{}{}",
                shape.main_model.as_deref().unwrap_or(UNKNOWN),
                part.unwrap_or_default()
            )
        }
        Factor::Price => String::new(),
    }
}

impl DiffView<'_> {
    fn amount(&self, amount: &Decimal) -> String {
        match self.diff.unit {
            Unit::Cost => {
                money(amount, self.diff.after.basics.totals.cost.amount.currency.as_ref())
            }
            Unit::Tokens => {
                thousands::Separable::separate_with_commas(&(amount.to_f64().round() as i64))
            }
        }
    }

    fn is_whole(&self, side: &SideReport) -> bool {
        let totals = &side.basics.totals;
        match self.diff.unit {
            Unit::Cost => totals.cost.amount.total.is_some(),
            Unit::Tokens => {
                totals.usage.input_tokens.total.and(totals.usage.output_tokens.total).is_some()
            }
        }
    }

    fn total(&self, side: &SideReport) -> String {
        at_least(self.amount(&self.diff.unit.of(&side.basics.totals)), !self.is_whole(side))
    }

    fn phrase(&self, FactorChange { name, change }: &FactorChange) -> String {
        let Diff { before, after, .. } = self.diff;
        let moved = |figure: fn(&Shape) -> Option<f64>, less| {
            how_much(figure(&before.shape), figure(&after.shape), less)
        };
        let has_risen = *change > Decimal::ZERO;
        match name {
            Factor::Runs => format!("{} runs", moved(|shape| Some(shape.runs as f64), "fewer")),
            Factor::Calls => {
                format!("{} calls in a run", moved(|shape| shape.calls_a_run, "fewer"))
            }
            Factor::Context => {
                format!("{} input in a call", moved(|shape| shape.input_a_call, "less"))
            }
            Factor::Output => {
                format!("{} output from a call", moved(|shape| shape.output_a_call, "less"))
            }
            Factor::Cache => {
                format!("{} use of the cache", if has_risen { "worse" } else { "better" })
            }
            Factor::Model => format!("{} models", if has_risen { "dearer" } else { "cheaper" }),
            Factor::Price => {
                format!("{} rates or fees", if has_risen { "higher" } else { "lower" })
            }
        }
    }

    /// "Twice the runs, and 40% more input in a call".
    fn reasons(&self) -> String {
        let size = |factor: &FactorChange| factor.change.to_f64().abs();
        let all: f64 = self.diff.factors.iter().map(size).sum();
        let whole = self.diff.unit.of(&self.diff.before.basics.totals).to_f64();
        let least = f64::max(all * NOTABLE_SHARE, whole * NOTICEABLE_SHARE);
        let notable = self.diff.main_factors().take(3).filter(|factor| size(factor) > least);

        let has_risen = self.diff.change > Decimal::ZERO;
        let (with, against): (Vec<_>, Vec<_>) =
            notable.partition(|factor| (factor.change > Decimal::ZERO) == has_risen);
        let [with, against] = [with, against]
            .map(|factors| factors.into_iter().map(|factor| self.phrase(factor)).join(", and "));
        capitalized(&match (with.is_empty(), against.is_empty()) {
            (true, true) => {
                let is_known = self.is_whole(&self.diff.before) && self.is_whole(&self.diff.after);
                let change = if all == 0.0 { "no change" } else { "small changes" };
                if is_known { change.into() } else { format!("{change} in what is known") }
            }

            (false, false) => format!("{with}, despite {against}"),
            _ => with + &against,
        })
    }

    fn headline(&self) -> String {
        let Diff { before, after, unit, .. } = self.diff;
        if let Some(empty) = [after, before].into_iter().find(|side| side.shape.runs == 0) {
            return format!("Nothing to compare yet: {} has no model call", empty.name);
        }
        let basis = match unit {
            Unit::Tokens => " tokens",
            Unit::Cost if after.basics.rates.as_ref().is_some_and(|rates| rates.is_list) => {
                " at list prices"
            }
            Unit::Cost => "",
        };
        in_words(&format!(
            "{}: from {} to {}{basis}",
            self.reasons(),
            self.total(before),
            self.total(after)
        ))
    }

    fn spread(&self, spread: Option<Spread>) -> String {
        let amount = |amount| self.amount(&Decimal::rounded(amount));
        match spread {
            Some(Spread { count: 4.., lower_quartile, median, upper_quartile, .. }) => {
                format!(
                    "{} ({} to {})",
                    amount(median),
                    amount(lower_quartile),
                    amount(upper_quartile)
                )
            }
            Some(few) => amount(few.median),
            None => UNKNOWN.into(),
        }
    }

    fn add_spreads(&self, document: &mut Document) {
        let Diff { before, after, .. } = self.diff;
        let row = |name: &str, of: fn(&Shape) -> Option<Spread>| {
            let spreads = [before, after].map(|side| of(&side.shape));
            spreads.iter().any(|spread| spread.is_some_and(|spread| spread.count > 1)).then(|| {
                std::iter::once(name.into())
                    .chain(spreads.map(|spread| self.spread(spread)))
                    .collect()
            })
        };
        let rows = [row("A run", |shape| shape.a_run), row("A prompt", |shape| shape.a_prompt)];
        let columns = vec![
            Column::fixed("Median (middle half)"),
            Column::number("Before"),
            Column::number("After"),
        ];
        document.table("", columns, usize::MAX, rows.into_iter().flatten());
    }

    fn add_factors(&self, document: &mut Document) {
        let Diff { before, after, change, .. } = self.diff;
        let moved = self.diff.main_factors().filter(|factor| !factor.change.is_zero());
        let rows = moved.map(|FactorChange { name, change }| {
            vec![
                factor_name(*name).into(),
                signed(self.amount(change)),
                factor_value(*name, before),
                factor_value(*name, after),
            ]
        });
        let total = vec![
            "Total".into(),
            signed(self.amount(change)),
            self.total(before),
            self.total(after),
        ];
        let columns = vec![
            Column::fixed("Factor"),
            Column::number("Change"),
            Column::number("Before"),
            Column::number("After"),
        ];
        document.heading("Why");
        document.blocks.push(Block::Table(Table {
            columns,
            rows: rows.chain([total]).collect(),
            has_total: true,
        }));
    }

    pub(crate) fn add_items(&self, document: &mut Document, heading: &str) {
        let moved = self.diff.items.iter().filter(|item| !item.change.is_zero());
        let rows = moved.map(|ItemChange { path, before, after, change }| {
            vec![
                shorten(&item_name(path)),
                signed(self.amount(change)),
                self.amount(before),
                self.amount(after),
            ]
        });
        let others =
            self.diff.other_items.iter().filter(|others| !others.change.is_zero()).map(|others| {
                vec![
                    counted(others.count, "other item"),
                    signed(self.amount(&others.change)),
                    String::new(),
                    String::new(),
                ]
            });
        let columns = vec![
            Column::text("Item"),
            Column::number("Change"),
            Column::number("Before").optional(),
            Column::number("After").optional(),
        ];
        document.table(heading, columns, usize::MAX, rows.chain(others));
    }

    /// For a verdict, which has the totals itself.
    pub(crate) fn add_top(&self, document: &mut Document) {
        let unit = if self.diff.unit == Unit::Tokens { ", in tokens" } else { "" };
        self.add_items(document, &format!("Why{unit}: {}", self.reasons().to_lowercase()));
    }
}

impl Render for DiffView<'_> {
    fn document(&self) -> Document {
        let Diff { before, after, unit, .. } = self.diff;
        let mut document = Document::new(Tone::Plain, self.headline());
        let sides = format!("Before is {}, and after is {}", before.name, after.name);
        let mut filter = after.basics.selection.filter.clone();
        filter.runs.clear();
        document.note(std::iter::once(sides).chain(basics::filters(&filter)).join("; ") + ".");
        if before.shape.runs == 0 || after.shape.runs == 0 {
            return document;
        }
        self.add_spreads(&mut document);
        self.add_factors(&mut document);
        self.add_items(&mut document, "Where");
        let notes = [
            (!self.is_experiment, NO_EXPERIMENT),
            (!self.is_whole(before) || !self.is_whole(after), PARTLY_KNOWN),
            (*unit == Unit::Tokens && after.basics.rates.is_some(), IN_TOKENS),
        ];
        notes.into_iter().filter(|&(holds, _)| holds).for_each(|(_, note)| document.note(note));
        let mut both = Bill::of_many(&after.basics);
        both.gaps.extend(before.basics.totals.cost.gaps.iter().cloned());
        let diagnostics = [before, after]
            .into_iter()
            .flat_map(|side| &side.basics.diagnostics)
            .sorted()
            .dedup()
            .cloned()
            .collect_vec();
        Bill { diagnostics: &diagnostics, ..both }.explain(&mut document);
        document
    }

    fn sheet(&self) -> Sheet {
        let row = |item: &ItemChange| {
            let texts = [
                item.path.kind.as_str(),
                &item.path.below_kind().join(" / "),
                self.diff.unit.as_str(),
            ]
            .map(|text| Cell::text(Some(text)));
            texts
                .into_iter()
                .chain(
                    [&item.before, &item.after, &item.change]
                        .map(|amount| Cell::amount(Some(amount))),
                )
                .collect()
        };
        Sheet::new(
            ["kind", "item", "unit", "before", "after", "change"],
            self.diff.items.iter().map(row),
        )
    }
}

impl serde::Serialize for DiffView<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.diff.serialize(serializer)
    }
}

//! What a bare `turnscope` shows: a month, its dearest runs, the top advice, and what to type next.

use jiff::ToSpan;
use jiff::civil::Date;
use turnscope_core::Decimal;
use turnscope_core::advice::Advice;
use turnscope_core::usage::{Figures, Group, RunList};

use crate::advice::AdviceView;
use crate::document::{Block, Document};
use crate::figures::{AT_LEAST, cost, count};
use crate::{basics, runs};

const MOST_RUNS: usize = 3;

pub struct FirstScreen {
    pub today: Date,
    pub first_day: Date,
    pub last_day: Date,
    /// The days that have calls.
    pub days: Vec<Group>,
    /// Of as many days before those.
    pub earlier: Figures,
    pub runs: RunList,
    pub advice: Advice,
}

fn least_cost(figures: &Figures) -> f64 {
    figures.cost.amount.at_least.as_ref().map_or(0.0, Decimal::to_f64)
}

impl FirstScreen {
    fn add_trend(&self, document: &mut Document) {
        let totals = &self.runs.basics.totals;
        let is_priced = least_cost(totals) > 0.0;
        let size = |figures: &Figures| {
            if is_priced {
                (least_cost(figures) * 1e6) as u64
            } else {
                figures.usage.known_tokens()
            }
        };
        let amount = |figures: &Figures| {
            if is_priced {
                cost(&figures.cost.amount)
            } else {
                format!("{} tokens", count(figures.usage.known_tokens()))
            }
        };
        let Some(peak) = self.days.iter().max_by_key(|day| size(&day.figures)) else { return };
        let earlier = match self.earlier.model_calls {
            0 => "no call".into(),
            _ => amount(&self.earlier),
        };
        document.heading(format!(
            "Each day, up to {}; the 30 days before had {earlier}",
            amount(&peak.figures)
        ));
        let days = self.first_day.series(1.day()).take_while(|&day| day <= self.last_day);
        let points = days.flat_map(|day| {
            let own = self.days.iter().find(|group| group.first_day() == Some(day));
            // Two cells for a day make the line easier to read.
            [(Some(own.map_or(0, |own| size(&own.figures))), false); 2]
        });
        document.blocks.push(Block::Sparkline(points.collect()));
    }

    pub fn document(&self) -> Document {
        let mut document = basics::open(&self.runs.basics);
        let is_current = self.last_day == self.today;
        if !is_current {
            document.note("These are the 30 days up to your latest call.");
        }
        self.add_trend(&mut document);
        runs::table(&mut document, "The dearest runs", &self.runs, MOST_RUNS);
        let view = AdviceView { advice: &self.advice, today: self.today, arguments: String::new() };
        if let Some(top) = view.worded().next() {
            document.heading("What to change first");
            document.facts([("Cause", Some(view.title(&top))), ("Change", Some(top.change))]);
        }
        let since = if is_current { "30d".into() } else { self.first_day.to_string() };
        let until = if is_current { String::new() } else { format!(" --until {}", self.last_day) };
        let dearest =
            self.runs.runs.first().map(|run| format!("report {}", crate::quoted(&run.short_id)));
        let steps = [
            (Some(format!("advise --since {since}")), "what else to change"),
            (dearest, "where the dearest run's cost went"),
            (Some(format!("diff --at {}{until}", self.first_day)), "what changed"),
            (Some("--help".into()), "every command"),
        ];
        document.heading("Next");
        for (words, purpose) in steps {
            words.iter().for_each(|words| {
                document.command("", format!("turnscope {words:26} # {purpose}"))
            });
        }
        if document.has_lower_bounds() {
            document.note(format!(
                "{AT_LEAST} marks a lower bound. `turnscope usage` says what is not known."
            ));
        }
        if let Some(rates) = &self.runs.basics.rates {
            document.note(format!("Rates: {}, as of {}.", rates.source, rates.as_of));
        }
        document
    }
}

use turnscope_core::counted;

use turnscope_core::request::Currency;
use turnscope_core::usage::{Figures, Group, Key, UsageReport};

use crate::accounting::{spend_cells, spend_titles};
use crate::document::{Block, Column, Document, Table};
use crate::figures::{calls, capitalized, cost, count, money, share, sum};
use crate::names::label_name;
use crate::sheet::Cell;
use crate::{Render, Sheet};
use crate::{basics, budget};

type Figure = fn(&Figures) -> String;

impl Render for UsageReport {
    fn document(&self) -> Document {
        let totals = &self.basics.totals;
        let mut document = basics::open(&self.basics);
        if let Some(budget) = &self.budget {
            budget::add(&mut document, budget, &totals.cost.amount);
        }
        let failures = [
            (totals.failed_calls, "failed call", "among them"),
            (totals.refused_requests, "refused request", "beside them, which ran no model"),
        ];
        for (number, noun, place) in failures.into_iter().filter(|&(number, ..)| number > 0) {
            document.note(format!("{} {place}.", counted(number, noun)));
        }

        let figures: [(Column, Figure, bool); 9] = [
            (
                Column::number("Cost"),
                |figures| cost(&figures.cost.amount),
                self.basics.rates.is_some(),
            ),
            (Column::number("Calls").optional(), calls, totals.tool_uses.is_none()),
            (
                Column::number("Uses").optional(),
                |figures| figures.tool_uses.filter(|&uses| uses > 0).map(count).unwrap_or_default(),
                totals.tool_uses.is_some(),
            ),
            (
                if self.basics.rates.is_some() {
                    Column::number("Input").optional()
                } else {
                    Column::number("Input")
                },
                |figures| sum(figures.usage.input_tokens),
                true,
            ),
            (Column::number("Output").optional(), |figures| sum(figures.usage.output_tokens), true),
            (
                Column::number("Cache hits").optional(),
                |figures| {
                    if figures.usage.input_tokens.total == Some(0) {
                        String::new()
                    } else {
                        share(figures.cache_hit_rate)
                    }
                },
                true,
            ),
            (
                Column::number("Cache read").optional(),
                |figures| sum(figures.usage.cache_read_tokens),
                true,
            ),
            (
                Column::number("Cache write").optional(),
                |figures| sum(figures.usage.cache_write_tokens),
                true,
            ),
            (
                Column::number("Subagents").optional(),
                |figures| share(figures.subagent_share),
                self.groups.iter().any(|group| group.figures.subagent_share > Some(0.0)),
            ),
        ];
        let figures: Vec<_> = figures.into_iter().filter(|&(.., is_shown)| is_shown).collect();
        let row = |labels: Vec<String>, of: &Figures| {
            labels.into_iter().chain(figures.iter().map(|(_, write, _)| write(of))).collect()
        };
        let labels =
            |group: &Group| self.by.iter().map(|&key| label_name(group.label(key))).collect();
        let mut rows: Vec<_> =
            self.groups.iter().map(|group| row(labels(group), &group.figures)).collect();
        let has_total = rows.len() > 1;
        let total =
            (0..self.by.len()).map(|index| if index == 0 { "Total" } else { "" }.into()).collect();
        rows.extend(has_total.then(|| row(total, totals)));
        let keys = self.by.iter().map(|&key| {
            let title = capitalized(key.as_str());
            if key.is_period() || key == Key::Run {
                Column::fixed(&title)
            } else {
                Column::text(&title)
            }
        });
        let columns = keys.chain(figures.iter().map(|(column, ..)| column.clone())).collect();
        document.blocks.extend((!rows.is_empty()).then_some(Block::Table(Table {
            columns,
            rows,
            has_total,
        })));

        basics::note_left_out(&mut document, self.groups_left_out, "smaller group");

        // A producer that has no price, as under a subscription, writes zero.
        if let Some(claim) = self.basics.claimed_cost.as_ref().filter(|claim| !claim.usd.is_zero())
        {
            let amount = money(&claim.usd, Some(&Currency::USD));
            let calls = if claim.calls > 0 {
                format!(", for {},", counted(claim.calls, "call"))
            } else {
                String::new()
            };
            document.text(format!(
                "The producers' own claim{calls} is {amount}. It is not part of any figure above."
            ));
        }
        if self.by.contains(&Key::Billing) {
            document.note(
                "A subscription is not billed by the token. Many logs do not show how their \
                 calls were paid for.",
            );
        }
        basics::close(&self.basics, &mut document);
        self.basics.limitations.iter().for_each(|limitation| document.note(limitation));
        document
    }

    fn sheet(&self) -> Sheet {
        let counts: &[_] = if self.basics.totals.tool_uses.is_some() {
            &["uses"]
        } else {
            &["model_calls", "failed_calls", "refused_requests"]
        };
        let keys = self.by.iter().map(|key| key.as_str()).chain(counts.iter().copied());
        let titles = keys
            .map(String::from)
            .chain(spend_titles())
            .chain(["cache_hit_rate", "subagent_share"].map(String::from));
        let row = |group: &Group| {
            let figures = &group.figures;
            let keys = self
                .by
                .iter()
                .map(|&key| Cell::text(group.label(key).map(ToString::to_string).as_deref()));
            let calls =
                || vec![figures.model_calls, figures.failed_calls, figures.refused_requests];
            let counts = figures
                .tool_uses
                .map_or_else(calls, |uses| vec![uses])
                .into_iter()
                .map(|number| Cell::count(Some(number)));
            let rates = [figures.cache_hit_rate, figures.subagent_share].map(Cell::ratio);
            keys.chain(counts)
                .chain(spend_cells(&figures.usage, &figures.cost.amount))
                .chain(rates)
                .collect()
        };
        Sheet::new(titles, self.groups.iter().map(row))
    }
}

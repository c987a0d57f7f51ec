//! Advice, for a screen and as JSON.

mod changes;
mod subjects;

use itertools::{Itertools, chain};
use jiff::Timestamp;
use jiff::civil::Date;
use serde::Serialize;
use turnscope_core::advice::{Advice, AdviceKind, Cause, Circumstances, Entry, Spend, Witness};
use turnscope_core::run::Name;
use turnscope_core::usage::Basics;
use turnscope_core::{Decimal, counted, pricing};

use crate::basics;
use crate::document::Document;
use crate::figures::{duration, money, roughly};
use crate::names::{clipped, shorten};
use crate::sheet::Cell;
use crate::terminal::quoted;
use crate::{Render, Sheet};

const HOW_TO_READ: &str = "The amounts are what each cause touched. They overlap, and are not savings. \
    The command under each shows later whether the change helped.";
const NOTHING: &str = "Nothing stands out: no change that TurnScope knows of could remove even half \
    a percent of this.";

/// Advice, with what its commands need in order to work as printed.
pub struct AdviceView<'a> {
    pub advice: &'a Advice,
    pub today: Date,
    /// The words of a command that name the same logs, rates and filters, each with a space before
    /// it.
    pub arguments: String,
}

#[derive(Serialize)]
pub(crate) struct Worded<'a> {
    pub kind: AdviceKind,
    pub subject: String,
    agent: &'a Name,
    pub runs: u64,
    pub seen: String,
    pub at_stake: Stake,
    pub modeled: Option<Modeled>,
    /// Other changes that the same `change` names.
    also_modeled: Vec<Modeled>,
    pub change: String,
    pub evidence: Vec<Evidence<'a>>,
    pub command: String,
}

#[derive(Serialize)]
pub(crate) struct Stake {
    tokens: u64,
    /// A lower bound where the totals are. Null without a price.
    cost: Option<Decimal>,
}

/// What the whole selection would have cost.
#[derive(Serialize)]
pub(crate) struct Modeled {
    cost: Decimal,
    assumes: String,
}

#[derive(Serialize)]
pub(crate) struct Evidence<'a> {
    run: &'a Name,
    #[serde(skip_serializing_if = "Option::is_none")]
    title: Option<&'a Name>,
    #[serde(flatten)]
    stake: Stake,
    /// The run's worst call, to which the rest belongs.
    call_id: &'a str,
    at: Option<Timestamp>,
    model: Option<&'a Name>,
    #[serde(flatten)]
    circumstances: &'a Circumstances,
}

impl<'a> AdviceView<'a> {
    fn stake(&self, spend: Spend) -> Stake {
        Stake { tokens: spend.tokens, cost: self.advice.cost(spend) }
    }

    pub(crate) fn worded(&self) -> impl ExactSizeIterator<Item = Worded<'a>> {
        self.advice.entries.iter().map(|entry| {
            let mut modeled = entry.replays.iter().filter_map(|(replay, outcome)| {
                Some(Modeled {
                    cost: self.advice.modeled_cost(outcome)?,
                    assumes: subjects::assumes(entry, replay, outcome),
                })
            });
            let evidence = |witness: &'a Witness| Evidence {
                run: &witness.run,
                title: witness.title.as_ref(),
                stake: self.stake(witness.spend),
                call_id: &witness.call_id,
                at: witness.at,
                model: witness.model.as_ref(),
                circumstances: &witness.circumstances,
            };
            Worded {
                kind: entry.cause.kind(),
                subject: subjects::subject(entry),
                agent: &entry.agent,
                runs: entry.runs,
                seen: subjects::seen(entry) + &self.hour_warning(entry).unwrap_or_default(),
                at_stake: self.stake(entry.at_stake),
                modeled: modeled.next(),
                also_modeled: modeled.collect(),
                change: changes::change(entry),
                evidence: entry.witnesses.iter().map(evidence).collect(),
                command: self.command(entry),
            }
        })
    }

    fn hour_warning(&self, entry: &Entry) -> Option<String> {
        let more = self.advice.cost(Spend { tokens: 0, cost: entry.hour_surcharge? })?;
        Some(format!(
            " A one-hour cache is no remedy: it would have cost {} more.",
            self.money(&more)
        ))
    }

    fn command(&self, entry: &Entry) -> String {
        if let Cause::DearModel(model) = &entry.cause {
            let change = quoted(format!("Subagents leave {model}"));
            return format!(
                "turnscope study init cheaper-subagents --task-text 'first=Describe this \
                 project' --intervention {change}"
            );
        }
        format!("turnscope diff --at {}{}", self.today, self.arguments)
    }

    fn money(&self, amount: &Decimal) -> String {
        money(amount, self.advice.basics.totals.cost.amount.currency.as_ref())
    }

    fn amount(&self, stake: &Stake) -> String {
        stake.cost.as_ref().map_or_else(|| counted(stake.tokens, "token"), |cost| self.money(cost))
    }

    pub(crate) fn title(&self, worded: &Worded) -> String {
        let entries = &self.advice.entries;
        let is_mixed = entries.iter().any(|entry| entry.agent != entries[0].agent);
        let agent = if is_mixed { format!(" of {}", worded.agent) } else { String::new() };
        format!(
            "{}: {} in {}{agent}",
            worded.subject,
            self.amount(&worded.at_stake),
            counted(worded.runs, "run")
        )
    }

    fn modeled(&self, Modeled { cost, assumes }: &Modeled) -> String {
        let whole = self.advice.basics.totals.cost.amount.at_least.clone().unwrap_or_default();
        format!("{} in place of {}, for {assumes}.", self.money(cost), self.money(&whole))
    }

    fn evidence(&self, evidence: &Evidence, kind: AdviceKind) -> String {
        let Circumstances { idle_ms, size, target, earlier_model, .. } = evidence.circumstances;
        let time = evidence.at.map(|at| basics::local_time(&self.advice.basics, at, "%F %H:%M"));
        let is_breach = kind == AdviceKind::CacheBroken;
        let switch = if is_breach { earlier_model.as_ref().zip(evidence.model) } else { None };

        let worst = chain!(
            time,
            idle_ms.map(|idle| format!("after {} idle", duration(idle))),
            switch.map(|(earlier, model)| format!("{earlier} to {model}")),
            target.as_deref().map(|target| format!("`{}`", shorten(target))),
            size.map(|size| format!("{} tokens", roughly(size as f64))),
        );
        let title =
            evidence.title.map(|title| format!(" “{}”", clipped(title, 40))).unwrap_or_default();
        format!(
            "{}{title}: {} (worst: {})",
            self.advice.short_ids[evidence.run],
            self.amount(&evidence.stake),
            worst.format(", ")
        )
    }
}

impl Render for AdviceView<'_> {
    fn document(&self) -> Document {
        let Advice { basics, entries, entries_left_out, .. } = self.advice;
        let mut document = basics::open(basics);
        if !entries.is_empty() {
            document.text(HOW_TO_READ);
        } else if basics.totals.model_calls > 0 && *entries_left_out == 0 {
            document.text(NOTHING);
        }
        if basics.totals.cost.gaps.iter().any(|gap| gap.cause == pricing::Cause::UnpricedModel)
            && self.advice.is_priced()
        {
            document.note(
                "The calls that have no price count for nothing here. With --rates none, all \
                count by their tokens.",
            );
        }
        for (worded, number) in self.worded().zip(1..) {
            document.heading(format!("{number}. {}", self.title(&worded)));
            let modeled = worded
                .modeled
                .iter()
                .chain(&worded.also_modeled)
                .map(|modeled| self.modeled(modeled));
            let evidence =
                worded.evidence.iter().take(2).map(|one| self.evidence(one, worded.kind));
            let under = |name| std::iter::once(name).chain(std::iter::repeat(""));
            document.facts(chain!(
                [("Seen", Some(worded.seen.clone())), ("Change", Some(worded.change.clone()))],
                under("Modeled").zip(modeled.map(Some)),
                under("Runs").zip(evidence.map(Some)),
            ));
            document.command("", worded.command);
        }
        basics::note_left_out(&mut document, *entries_left_out, "lesser cause");
        basics::close(basics, &mut document);
        document
    }

    fn sheet(&self) -> Sheet {
        let titles = [
            "kind",
            "subject",
            "agent",
            "runs",
            "tokens_at_stake",
            "cost_at_stake",
            "modeled_cost",
            "assumes",
            "change",
        ];
        let row = |worded: Worded| {
            let text = |text: &str| Cell::text(Some(text));
            let modeled = worded.modeled.as_ref();
            vec![
                text(worded.kind.as_str()),
                text(&worded.subject),
                text(worded.agent),
                Cell::count(Some(worded.runs)),
                Cell::count(Some(worded.at_stake.tokens)),
                Cell::amount(worded.at_stake.cost.as_ref()),
                Cell::amount(modeled.map(|modeled| &modeled.cost)),
                Cell::text(modeled.map(|modeled| &*modeled.assumes)),
                text(&worded.change),
            ]
        };
        Sheet::new(titles, self.worded().map(row))
    }
}

impl Serialize for AdviceView<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Json<'a> {
            #[serde(flatten)]
            basics: &'a Basics,
            advice: Vec<Worded<'a>>,
            advice_left_out: usize,
        }
        let Advice { basics, entries_left_out, .. } = self.advice;
        Json { basics, advice: self.worded().collect(), advice_left_out: *entries_left_out }
            .serialize(serializer)
    }
}

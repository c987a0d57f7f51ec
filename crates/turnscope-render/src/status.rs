//! The status line.

use anstyle::{AnsiColor, Style};
use itertools::Itertools;
use textwrap::core::display_width;
use turnscope_core::Decimal;
use turnscope_core::advice::Lifetime;
use turnscope_core::limits::Limit;
use turnscope_core::status::{Cache, Status};
use turnscope_core::usage::Figures;

use crate::figures::{at_least, briefly, cost, money, time_left, window_name};
use crate::names::folder_name;
use crate::terminal::printable;

const WARNING: Style = AnsiColor::Yellow.on_default();
const SEPARATOR: &str = " · ";
/// Less than these is not worth a warning. They are taken to be in a currency like the dollar.
const DEAR_COLD_START: f64 = 0.25;
const DEAR_CONTEXT: f64 = 0.15;
const NEARLY_FULL_PERCENT: f64 = 90.0;
/// A run that has been idle for so long is shown with its age.
const STALE_MS: u64 = 86_400_000;

#[derive(Clone, Copy, PartialEq, strum::EnumString, strum::VariantNames)]
#[strum(serialize_all = "snake_case")]
enum Field {
    Run,
    Today,
    Context,
    Next,
    Cache,
    Limits,
    Model,
    Agent,
    Project,
}

/// One part of the line.
struct Part {
    text: String,
    is_warning: bool,
}

/// A line of the user's own design, such as `{run} of {today}`. Each piece is some text, and the
/// field after it.
#[derive(Clone)]
pub struct Template(Vec<(String, Option<Field>)>);

impl std::str::FromStr for Template {
    type Err = String;

    fn from_str(mut text: &str) -> Result<Self, String> {
        let mut pieces = Vec::new();
        while let Some((before, rest)) = text.split_once('{') {
            let (name, after) = rest.split_once('}').ok_or("a { is not closed")?;
            let field = name.parse().map_err(|_| {
                let names = <Field as strum::VariantNames>::VARIANTS.join(", ");
                format!("there is no field `{name}`; the fields are {names}")
            })?;
            pieces.push((before.into(), Some(field)));
            text = after;
        }
        pieces.push((text.into(), None));
        Ok(Self(pieces))
    }
}

impl Part {
    fn plain(text: String) -> Self {
        Self { text, is_warning: false }
    }
}

fn spend(figures: &Figures) -> String {
    let usage = &figures.usage;
    let has_a_price = figures.cost.amount.at_least.as_ref().is_some_and(|cost| !cost.is_zero());
    if has_a_price || figures.cost.amount.total.is_some() {
        return cost(&figures.cost.amount);
    }
    let is_whole = usage.input_tokens.total.and(usage.output_tokens.total).is_some();
    at_least(format!("{} tokens", briefly(usage.known_tokens())), !is_whole)
}

fn limit(limit: &Limit) -> Option<String> {
    let name = limit.name.iter().map(|name| format!("{name} ")).join("");
    Some(format!("{name}{} {:.0}%", window_name(limit.window_minutes), limit.used_percent?.floor()))
}

fn cache(cache: &Cache, money: impl Fn(&Decimal) -> String) -> Option<Part> {
    let left_ms = cache.expires_in_ms?;
    // There is still time to answer, or to compact while the cache is warm.
    let soon_ms = if cache.lifetime == Some(Lifetime::Hour) { 600_000 } else { 120_000 };
    let extra = cache.cold_extra_cost.as_ref();
    let dear = extra.filter(|extra| extra.to_f64() >= DEAR_COLD_START && left_ms <= soon_ms);
    let text = match (left_ms, dear) {
        (0, Some(extra)) => format!("cold, +{}", money(extra)),
        (0, None) => "cold".into(),
        (_, Some(extra)) => format!("{}, then +{}", time_left(left_ms), money(extra)),
        (_, None) => time_left(left_ms),
    };
    Some(Part { text, is_warning: dear.is_some() })
}

fn part(status: &Status, field: Field) -> Option<Part> {
    let outlook = &status.outlook;
    let money = |amount: &Decimal| money(amount, status.today.cost.amount.currency.as_ref());
    let name = |name: Option<&str>| name.map(|name| Part::plain(name.into()));
    let is_dear = outlook.carrying_cost.as_ref().is_some_and(|cost| cost.to_f64() >= DEAR_CONTEXT);
    let of_context = |text| Part { text, is_warning: is_dear };
    match field {
        Field::Run => status.run.as_ref().map(spend).map(Part::plain),
        Field::Today => Some(Part::plain(spend(&status.today))),
        Field::Context => outlook.context_tokens.map(briefly).map(of_context),
        Field::Next => {
            outlook.next_call_cost.as_ref().map(|cost| of_context(format!("~{}", money(cost))))
        }
        Field::Cache => cache(&outlook.cache, money),
        Field::Limits => {
            let text = status.limits.iter().filter_map(limit).join(", ");
            let is_nearly_full = |limit: &Limit| limit.used_percent >= Some(NEARLY_FULL_PERCENT);
            (!text.is_empty())
                .then(|| Part { text, is_warning: status.limits.iter().any(is_nearly_full) })
        }
        Field::Model => name(outlook.model.as_deref()),
        Field::Agent => name(status.agent.as_deref()),
        Field::Project => name(status.project.as_deref().map(folder_name)),
    }
}

/// Drops the parts that matter least until the rest fit. A warning goes last.
fn usual_parts(status: &Status, width: usize) -> Vec<Part> {
    let named = |name, field| {
        part(status, field).map(|part| Part { text: format!("{name} {}", part.text), ..part })
    };
    let is_listed = status.rates.as_ref().is_some_and(|rates| rates.is_list);
    let idle_ms = status.idle_ms.filter(|&idle_ms| idle_ms >= STALE_MS);
    let age = idle_ms.map(|idle_ms| format!(" ({} ago)", time_left(idle_ms))).unwrap_or_default();
    // Each comes with its rank in importance.
    let parts = [
        (1, named("run", Field::Run).map(|part| Part::plain(part.text + &age))),
        (2, named("today", Field::Today)),
        (5, named("context", Field::Context)),
        (6, named("next", Field::Next)),
        (4, named("cache", Field::Cache)),
        (3, part(status, Field::Limits)),
        (7, is_listed.then(|| Part::plain("at list prices".into()))),
    ];
    let mut parts = parts.into_iter().filter_map(|(rank, part)| Some((rank, part?))).collect_vec();
    let joined = |parts: &[(u8, Part)]| parts.iter().map(|(_, part)| &part.text).join(SEPARATOR);
    while parts.len() > 1 && display_width(&joined(&parts)) > width {
        let least = parts.iter().position_max_by_key(|(rank, part)| (!part.is_warning, *rank));
        parts.remove(least.unwrap_or_default());
    }
    let separated = parts.into_iter().flat_map(|(_, part)| [Part::plain(SEPARATOR.into()), part]);
    separated.skip(1).collect()
}

/// One line of at most `width` columns, with styles.
pub fn status_line(status: &Status, template: Option<&Template>, width: usize) -> String {
    let parts = match template {
        None => usual_parts(status, width),
        Some(Template(pieces)) => {
            let fill = |(before, field): &(String, Option<Field>)| {
                let value = |field| part(status, field).unwrap_or(Part::plain("–".into()));
                [Some(Part::plain(before.clone())), field.map(value)]
            };
            pieces.iter().flat_map(fill).flatten().collect()
        }
    };
    let mut room = width;
    let mut line = String::new();
    for Part { text, is_warning } in parts {
        let text = fitted(&text, room);
        room = room.saturating_sub(display_width(&text));
        let style = if is_warning { WARNING } else { Style::new() };
        line += &format!("{style}{text}{style:#}");
    }
    line
}

/// As much of the text as fits, on one line and safe for a terminal.
pub fn fitted(text: &str, width: usize) -> String {
    let mut used = 0;
    let fits = |letter: &char| {
        used += display_width(letter.encode_utf8(&mut [0; 4]));
        used <= width
    };
    printable(text).chars().take_while(fits).collect()
}

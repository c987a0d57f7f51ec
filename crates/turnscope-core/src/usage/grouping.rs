//! The groups of one list of keys.

use std::collections::BTreeMap;

use foldhash::HashMap;
use jiff::ToSpan;
use jiff::civil::DateTime;

use super::bucket::{Bucket, Share};
use super::query::Key;
use super::report::{Group, Label};
use crate::aggregate::Item;
use crate::pricing::Cause;
use crate::profile::Kind;
use crate::prompts::PromptName;
use crate::rates::Rates;
use crate::run::{Name, Setting};

/// All that a sum of calls can be grouped by.
pub struct Place<'a> {
    /// The start of its hour if some grouping has that, or else of its day.
    pub period: Option<DateTime>,
    pub prompt: Option<&'a PromptName>,
    pub setting: &'a Setting,
    pub run: Option<&'a Name>,
    pub agent: Option<&'a Name>,
    pub project: Option<&'a Name>,
}

pub struct Grouping<'a> {
    pub keys: &'a [Key],
    /// By a label for each key.
    buckets: HashMap<Vec<Option<Label>>, Bucket>,
}

impl Place<'_> {
    fn label(&self, key: Key) -> Option<Label> {
        let name = |name: Option<&Name>| name.cloned().map(Label::Name);
        let day = self.period.map(DateTime::date);
        match key {
            Key::Hour => self.period.map(Label::Hour),
            Key::Prompt => self.prompt.cloned().map(Label::Prompt),
            Key::Day => day.map(Label::Day),
            Key::Week => day.map(|day| {
                Label::Day(day.saturating_sub(day.weekday().to_monday_zero_offset().days()))
            }),
            Key::Month => day.map(|day| Label::Month(day.first_of_month())),
            Key::Model => name(self.setting.model.as_ref()),
            Key::Branch => name(self.setting.branch.as_ref()),
            Key::User => name(self.setting.user.as_ref()),
            Key::Billing => {
                self.setting.billing.map(|billing| Label::Name(billing.as_str().into()))
            }
            Key::Project => name(self.project),
            Key::Agent => name(self.agent),
            Key::Run => name(self.run),
            // These divide a group's spend, at the end.
            Key::Tool | Key::Server | Key::Target => None,
        }
    }
}

/// Spend that is no tool's goes under its kind.
fn item_label(item: &Item, key: Key) -> Label {
    let tool = item.tool.as_deref().map(Name::from);
    let own = match key {
        Key::Server => item.server.clone().map(Label::Name).or(tool.map(|_| Label::BuiltIn)),
        Key::Target => item.target.clone().map(Label::Name).or(tool.map(Label::Untargeted)),
        _ => tool.map(Label::Name),
    };
    own.unwrap_or(Label::Kind(item.kind))
}

impl<'a> Grouping<'a> {
    pub fn new(keys: &'a [Key]) -> Self {
        Self { keys, buckets: HashMap::default() }
    }

    pub fn needs_items(&self) -> bool {
        self.keys.iter().any(|key| key.needs_items())
    }

    pub fn bucket(&mut self, place: &Place) -> &mut Bucket {
        self.buckets.entry(self.keys.iter().map(|&key| place.label(key)).collect()).or_default()
    }

    pub fn merge(&mut self, other: Self) {
        for (labels, bucket) in other.buckets {
            self.buckets.entry(labels).or_default().merge(&bucket);
        }
    }

    pub fn finish(mut self, totals: &Bucket, rates: &Rates) -> Vec<Group> {
        for bucket in self.buckets.values_mut().filter(|bucket| bucket.incomplete) {
            // How many of the records were this group's is not known.
            bucket.note_missing(Cause::UnreadableLines, 1);
        }
        // A sheet has only the groups, and they must not add up to an exact figure when the totals
        // are none.
        if totals.incomplete && !self.buckets.values().any(|bucket| bucket.incomplete) {
            self.buckets.entry(vec![None; self.keys.len()]).or_default().note_missing_like(totals);
        }
        let mut groups = Vec::new();
        for (labels, bucket) in std::mem::take(&mut self.buckets) {
            let key = self.keys.iter().copied().zip(labels).collect();
            let whole = Group { key, figures: bucket.figures(rates) };
            if self.needs_items() {
                groups.extend(divide(&whole, &bucket));
            } else {
                groups.push(whole);
            }
        }
        // Periods read in order. Anything else reads best with the largest first.
        let period = self.keys.first().filter(|key| key.is_period());
        groups.sort_unstable_by(|a, b| {
            let by_period = period.map(|key| &a.key[key]).cmp(&period.map(|key| &b.key[key]));
            by_period
                .then_with(|| b.figures.size().cmp(&a.figures.size()))
                .then_with(|| a.key.cmp(&b.key))
        });
        groups
    }
}

/// A group for each tool or server of `whole`. Its calls are counted under its output.
fn divide(whole: &Group, bucket: &Bucket) -> Vec<Group> {
    let key_of = |item: &Item| -> BTreeMap<_, _> {
        let mut labels = whole.key.clone();
        for (&key, label) in labels.iter_mut().filter(|(key, _)| key.needs_items()) {
            *label = Some(item_label(item, key));
        }
        labels
    };
    let output = key_of(&Item { kind: Kind::Output, tool: None, server: None, target: None });
    let mut shares = BTreeMap::from([(output.clone(), Share::default())]);
    for (item, share) in bucket.shares.iter().filter(|(_, share)| !share.is_empty()) {
        shares.entry(key_of(item)).or_default().merge(share);
    }
    let group = |(key, share): (_, Share)| Group {
        figures: share.figures(&whole.figures, key == output),
        key,
    };
    shares.into_iter().map(group).collect()
}

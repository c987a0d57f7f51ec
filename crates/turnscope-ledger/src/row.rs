//! A row of `calls`, to and from its columns.

use turnscope_core::pricing::Tokens;
use turnscope_core::run::{Call, Name, Run, Setting};
use xxhash_rust::xxh3::xxh3_128;

use crate::schema::{NO_TIME, Shape, Value};

pub type Id = [i64; 2];

/// The columns that are no part of a call or a run.
#[derive(Clone, Copy)]
pub struct Head {
    pub id: Id,
    /// Of its run and its thread. An alias has the id of the row that it stands for here.
    pub keys: [i64; 2],
    pub shape: Shape,
    pub version: i64,
}

/// A row that is about to be written.
#[derive(Clone, Copy)]
pub struct Entry<'a> {
    pub head: Head,
    pub run: &'a Run,
    pub user: Option<&'a str>,
    pub call: &'a Call,
}

/// A row that was read. Its run has only labels.
pub struct Row {
    pub head: Head,
    pub run: Run,
    pub call: Call,
}

impl Head {
    pub fn new(run: &Run, call: &Call, keys: [i64; 2], shape: Shape, now_ms: i64) -> Self {
        let id = match run.has_local_ids {
            true => xxh3_128(format!("{} {} {:?} {:?}", run.id, call.id, call.at_ms, call.tokens.counts()).as_bytes()),
            false => xxh3_128(call.id.as_bytes()),
        };
        let shape = shape.seen_by([call.setting.witness]);
        // The first half picks the shard, so it must not be negative.
        Self { id: [(id >> 65) as i64, id as i64], keys, shape, version: version(call, now_ms) }
    }

    /// No later copy of the call can replace it.
    pub fn alias_of(self, row: &Row) -> Self {
        Self { keys: row.head.id, shape: Shape(Shape::ALIAS), version: i64::MAX, ..self }
    }
}

/// Of two copies of a call, the one with more output wins, then a final one, then the one with more counts, then an
/// original over a known copy, and last the one that was synced first.
fn version(call: &Call, now_ms: i64) -> i64 {
    const LATEST: i64 = (1 << 34) - 1;
    let output = call.tokens.output.map_or(0, |output| output + 1).min((1 << 24) - 1) as i64;
    let counts = Shape::counts(call).iter().flatten().count() as i64;
    output << 39
        | i64::from(!call.tokens.provisional) << 38
        | counts << 35
        | i64::from(!call.is_copy) << 34
        | (LATEST - (now_ms / 250).clamp(0, LATEST))
}

impl<'a> Entry<'a> {
    pub fn values(self) -> Vec<Value<'a>> {
        let Self { head: Head { id, keys, shape, version }, run, user, call } = self;
        let calls = if shape.has(Shape::REFUSED) { 1 } else { call.count() as i64 };
        let counts = Shape::counts(call).map(|count| count.unwrap_or(0) as i64);
        let sums = [calls].into_iter().chain(counts).chain([call.web_searches as i64]);
        let numbers = [id[0], id[1], keys[0], keys[1], call.at_ms.unwrap_or(NO_TIME).max(NO_TIME), shape.0]
            .into_iter()
            .chain(sums.map(|sum| if shape.has(Shape::ALIAS) { 0 } else { sum }))
            .chain([version]);
        let setting = &call.setting;
        let labels =
            [&setting.provider, &setting.model, &setting.service_tier, &setting.branch].map(Option::<Name>::as_deref);
        let texts = labels.into_iter().chain([Some(&*run.id), Some(&run.agent), run.project.as_deref(), user]);
        numbers.map(Value::Number).chain(texts.map(|text| Value::Text(text.unwrap_or_default()))).collect()
    }
}

impl Row {
    /// `values` are in the order of the table's columns. They may be the sums of several rows of one shape.
    pub fn new(values: [Value; 23]) -> Self {
        let [id, id_rest, run_key, thread_key, at_ms, shape, calls, rest @ ..] = values.map(Value::number);
        let (shape, [counts @ .., web_searches, version, _, _, _, _, _, _, _, _]) = (Shape(shape), rest);
        let [.., provider, model, service_tier, branch, run, agent, project, user] =
            values.map(|value| value.label().map(Name::from));
        let [input, output, read, write, reasoning, hour_write] =
            std::array::from_fn(|field| (!shape.has(1 << field)).then_some(counts[field] as u64));
        let tokens = Tokens::from_counts([input, output, read, write, reasoning]);
        let tokens = Tokens { provisional: shape.has(Shape::PROVISIONAL), ..tokens };
        let witness = shape.witnesses().next().unwrap_or_default();
        let setting = Setting { provider, model, service_tier, branch, witness };
        Self {
            head: Head { id: [id, id_rest], keys: [run_key, thread_key], shape, version },
            run: Run { id: run.unwrap_or_default(), agent: agent.unwrap_or_default(), project, user, ..Run::default() },
            call: Call {
                failed: shape.has(Shape::FAILED),
                hour_write,
                web_searches: web_searches as u64,
                lump: (shape.has(Shape::LUMP) || calls != 1).then_some(calls as u32),
                ..Call::new("", setting.into(), Some(at_ms).filter(|&at_ms| at_ms != NO_TIME), tokens)
            },
        }
    }

    pub fn entry(&self) -> Entry<'_> {
        Entry { head: self.head, run: &self.run, user: self.run.user.as_deref(), call: &self.call }
    }

    /// Takes in another record of this call, as a direct read does: the labels of the witness that says most, and the
    /// fuller counts.
    pub fn absorb(&mut self, twin: &Entry) {
        let Head { mut shape, version, .. } = self.head;
        let (witness, witnesses) = (twin.call.setting.witness, shape.witnesses());
        if witnesses.clone().all(|known| witness < known) {
            let earlier = std::mem::replace(&mut self.call, twin.call.clone());
            self.call.absorb(&earlier);
            (self.run.id, self.run.agent) = (twin.run.id.clone(), twin.run.agent.clone());
            (self.run.project, self.head.keys, shape) = (twin.run.project.clone(), twin.head.keys, twin.head.shape);
        } else {
            self.call.absorb(twin.call);
        }
        if !shape.has(Shape::REFUSED) {
            shape = Shape::of(&self.call, shape.has(Shape::SUBAGENT));
        }
        self.head.shape = shape.seen_by(witnesses.chain([witness]));
        self.head.version = version.max(twin.head.version) + 1;
    }
}

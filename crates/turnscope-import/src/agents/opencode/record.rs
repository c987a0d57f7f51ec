//! The JSON of OpenCode's sessions, messages and parts, in versions 1 and 2.

use turnscope_core::run::{Name, Span, Tokens, ToolUse, Total};

use super::store::{Counts, Message, Part, Session, Store};
use crate::incoming::opening;
use crate::provider;
use crate::read::loose::Loose;
use crate::read::tolerant::List;
use crate::tools::{self, Measured};

loose_struct! {
    /// The ids by which a file's record tells what it is. An export has none, and holds the records
    /// instead.
    struct Ids { id, session = "sessionID", message = "messageID", info, messages, parts }
}

loose_struct! {
    struct SessionRecord {
        parent = "parentID", directory, version, cost, name = "title";
        time: Times<'a>, tokens: Option<TokenRecord<'a>>
    }
}

loose_struct! {
    pub struct MessageRecord {
        role, kind = "type", agent, provider = "providerID", model_id = "modelID", cost, summary,
        text, error;
        model: Model<'a>, time: Times<'a>, tokens: Option<TokenRecord<'a>>,
        content: List<PartRecord<'a>>
    }
}

loose_struct! {
    pub struct PartRecord {
        kind = "type", text, name = "tool" | "name";
        state: ToolState<'a>, time: Times<'a>
    }
}
loose_struct! {
    pub struct ToolState {
        status, input, output, content, error;
        time: Times<'a>, metadata: Child<'a>
    }
}
loose_struct! { pub struct Child { session = "sessionId" | "sessionID" } }
loose_struct! { pub struct Model { id, provider = "providerID" } }
loose_struct! { pub struct Times { created, completed, start, end } }
loose_struct! { pub struct TokenRecord { input, output, reasoning, total; cache: Cache<'a> } }
loose_struct! { pub struct Cache { read, write } }
loose_struct! { struct Failure { status = "statusCode" | "status", data } }

fn text_part(text: Loose) -> Part {
    let text = text.text().unwrap_or_default();
    Part::Text { bytes: text.len() as u64, opening: opening(&text) }
}

/// Until a model has named it, a session's title is only its time.
pub fn title(written: &str) -> Option<Name> {
    if written.starts_with("New session - ") { None } else { opening(written) }
}

pub fn read_file(json: &str) -> serde_json::Result<Store> {
    let mut store = Store::default();
    let ids = serde_json::from_str::<Ids>(json)?;
    if ids.id.is_present() {
        add(&mut store, Loose(json));
        return Ok(store);
    }
    add(&mut store, ids.info);
    for json in serde_json::from_str::<Vec<Loose>>(ids.messages.0)? {
        let message = Ids::of(json);
        let session = Ids::of(ids.info).id.owned();
        // Version 2 exports a message as it is, where version 1 has it under `info` beside its
        // parts.
        if let Some((id, session)) = message.id.owned().zip(session)
            && !message.info.is_present()
        {
            let record = MessageRecord::of(json);
            record.add_version_2(&mut store, id, session, record.kind.word());
        }
        std::iter::once(message.info)
            .chain(message.parts.list())
            .for_each(|record| add(&mut store, record));
    }
    Ok(store)
}

fn add(store: &mut Store, json: Loose) {
    let ids = Ids::of(json);
    match (ids.id.owned(), ids.session.owned(), ids.message.owned()) {
        (Some(id), _, Some(message)) => PartRecord::of(json).add(store, message, id),
        (Some(id), Some(session), None) => {
            MessageRecord::of(json).add_version_1(store, id, session)
        }
        (Some(id), None, None) => {
            let SessionRecord { parent, directory, version, cost, name, time, tokens, .. } =
                SessionRecord::of(json);
            let stated = tokens.map(|tokens| Total::of_tokens(tokens.counts("").as_disjoint()));
            let session = Session {
                parent: parent.owned(),
                directory: directory.owned(),
                title: name.text().and_then(|name| title(&name)),
                created_ms: time.created.time_ms(),
                version: version.word().parse().ok(),
                stated: stated.map(|stated| Total { claimed_usd: cost.number(), ..stated }),
                ..Session::default()
            };
            store.sessions.insert(id, session);
        }
        (None, ..) => {}
    }
}

impl MessageRecord<'_> {
    pub fn add_version_1(&self, store: &mut Store, id: Name, session: Name) {
        let is_reply = self.role.word() == "assistant"
            || (self.role.word() != "user" && self.tokens.is_some());
        store.add_message(
            id,
            Message { is_reply, is_summary: self.summary.is_true(), ..self.message(session) },
        );
    }

    /// Its parts lie inside it, and a compaction is a kind of message.
    pub fn add_version_2(&self, store: &mut Store, id: Name, session: Name, kind: &str) {
        let is_summary = kind == "compaction" && self.tokens.is_some();
        let is_reply = kind == "assistant" || is_summary;
        // An upgrade copies the old messages under their ids, and their parts have been read
        // already.
        if !store.messages.contains_key(&id) {
            store.parts.insert((id.clone(), "text".into()), text_part(self.text));
            for (position, part) in self.content.iter().enumerate() {
                part.add(store, id.clone(), format!("{position:06}").into());
            }
        }
        store.add_message(
            id,
            Message { is_reply, is_summary, is_of_version_2: true, ..self.message(session) },
        );
    }

    fn message(&self, session: Name) -> Message {
        let model = self.model_id.or(self.model.id);
        let failure = Failure::of(self.error);
        Message {
            session,
            is_reply: false,
            provider: self
                .provider
                .or(self.model.provider)
                .text()
                .and_then(|name| provider::provider(&name)),
            model: model.owned(),
            agent: self.agent.owned(),
            created_ms: self.time.created.time_ms(),
            completed_ms: self.time.completed.time_ms(),
            counts: self.tokens.as_ref().unwrap_or(&TokenRecord::default()).counts(model.word()),
            is_of_version_2: false,
            claimed_usd: self.cost.number(),
            is_summary: false,
            error: self
                .error
                .is_present()
                .then(|| Failure::of(failure.data).status.or(failure.status).count()),
        }
    }
}

impl TokenRecord<'_> {
    fn counts(&self, model: &str) -> Counts {
        let tokens = Tokens {
            input: self.input.count(),
            output: self.output.count(),
            cache_read: self.cache.read.count(),
            cache_write: self.cache.write.count(),
            // Anthropic's thinking may stay inside `output`, and `reasoning` is then a 0 that
            // measures nothing.
            reasoning: self
                .reasoning
                .count()
                .filter(|&count| count > 0 || !model.contains("claude")),
            provisional: false,
        };
        Counts { tokens, total: self.total.count().filter(|&total| total > 0) }
    }
}

impl PartRecord<'_> {
    pub fn add(&self, store: &mut Store, message: Name, id: Name) {
        let part = match self.kind.word() {
            "text" => text_part(self.text),
            "tool" => Part::Tool(self.tool()),
            _ => return,
        };
        store.parts.insert((message, id), part);
    }

    fn tool(&self) -> ToolUse {
        let state = &self.state;
        let time = &self.time;
        let said = state.output.or(state.error).or(state.content);
        ToolUse {
            result: said
                .is_present()
                .then(|| Measured::of(said).result(state.status.word() == "error")),
            span: Span::new(
                state.time.start.or(time.created).time_ms(),
                state.time.end.or(time.completed).time_ms(),
            ),
            spawned: state.metadata.session.owned(),
            ..tools::tool_use(&tools::name(self.name), state.input)
        }
    }
}

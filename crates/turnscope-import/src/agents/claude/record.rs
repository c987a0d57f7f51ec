//! One line of a Claude Code log.

use std::sync::LazyLock;

use compact_str::CompactString;
use turnscope_core::limits::Reading;
use turnscope_core::reconcile::Statement;
use turnscope_core::run::Purpose;

use super::input::{self, Input};
use super::reply::{Kept, Message, Reply};
use super::requests::{PromptShape, Request};
use super::status::printed_limits;
use super::sums::Sums;
use super::titles::Title;
use super::usage::{Bill, Counts};
use crate::Detail;
use crate::agents::content::ArgumentBytes;
use crate::read::excerpt::{self, Aside, Layout};
use crate::read::loose::Loose;
use crate::tools::{Arguments, hash};

pub struct ClaudeLine {
    pub session: Option<CompactString>,
    /// Set on a subagent's lines.
    pub agent: Option<CompactString>,
    pub cwd: Option<CompactString>,
    pub branch: Option<CompactString>,
    pub at_ms: Option<i64>,
    /// The hash of its own id, in full detail.
    pub uuid: Option<u64>,
    /// It is a line of what `claude -p` prints, and not of a session's log.
    pub is_printed: bool,
    pub entry: Entry,
}

pub enum Entry {
    Reply(Box<Reply>),
    /// An attempt that was retried, or the last one, with its HTTP status if it got one.
    Failure(CompactString, Option<u64>),
    /// The model of a call outside the conversation, by the call's source. Its usage comes in a
    /// later line.
    SideRequest(CompactString, Option<CompactString>),
    SideReply(CompactString, Bill),
    Request(Box<Request>),
    PromptShape(u64, PromptShape),
    Input(Box<Input>),
    Title(Title),
    /// The first line of a subagent that goes on from its parent's context.
    Forked,
    Statement(Box<Statement>),
    /// The first line of a printed stream.
    Opening {
        has_api_key: bool,
    },
    /// Only a subscriber's stream has these.
    Limits(Vec<Reading>),
    Compaction,
    Other,
}

loose_struct! {
    /// What every line has, and the fields of the two frequent kinds. The others have their own.
    struct Line<A> {
        kind = "type", subtype, uuid, timestamp, cwd, git_branch = "gitBranch",
        session_id = "sessionId", printed_session_id = "session_id",
        agent_id = "agentId", parent_tool_use_id, is_sidechain = "isSidechain",
        request_id = "requestId", request_ref = "requestRef",
        request_session_id = "requestSessionId", cost_usd = "costUSD",
        tool_use_result = "toolUseResult", is_own = "isMeta" | "isCompactSummary";
        message: Option<Box<Message<'a, A>>>, data: Option<Box<Progress<'a, A>>>
    }
}

loose_struct! {
    /// What a `progress` line repeats of a subagent's log, which may be all that is left of that.
    struct Progress<A> { agent_id = "agentId"; message: Line<'a, A> }
}

/// Its other words may stand for a subscription's login too.
const KEY_SOURCES: [&str; 3] = ["ANTHROPIC_API_KEY", "apiKeyHelper", "/login managed key"];

loose_struct! { struct InitLine { key_source = "apiKeySource" } }
loose_struct! { struct ErrorLine { error, final_status = "apiErrorStatus" } }
loose_struct! { struct ApiError { status } }
loose_struct! { struct AttachmentLine { attachment, rendered } }
loose_struct! { struct ModelCall { kind = "type", source, sent, came } }
loose_struct! { struct SideRequest { model } }
loose_struct! { struct SideReply { usage, request_id = "requestId" } }

/// A result comes with a copy for display, which is needed only to name a subagent. A progress line
/// is needed only if it repeats a subagent's reply.
static LAYOUTS: LazyLock<[Layout; 2]> = LazyLock::new(|| {
    [
        Layout::new(r#""type":"user","message":"#)
            .with_result(r#""type":"tool_result","content":""#)
            .without(
                [r#"Z","toolUseResult":"#, r#","sourceToolAssistantUUID":"#],
                &[r#""sessionId""#, r#""agentId""#],
            ),
        Layout::new(r#""type":"progress""#)
            .without([r#","data":"#, r#","toolUseID":"#], &[r#""sessionId""#, r#""usage""#]),
    ]
});

pub fn parse(json: &str, detail: Detail) -> serde_json::Result<ClaudeLine> {
    excerpt::parse(json, &*LAYOUTS, |json, aside| match detail {
        Detail::Totals => parse_with::<ArgumentBytes>(json, aside, false),
        Detail::Full => parse_with::<Arguments>(json, aside, true),
    })
}

fn parse_with<'a, A: Kept<'a>>(
    json: &'a str,
    aside: Aside,
    is_full: bool,
) -> serde_json::Result<ClaudeLine> {
    let mut line: Line<A> = serde_json::from_str(json)?;
    let uuid = line.uuid;
    let own_id = || uuid.owned().unwrap_or_else(|| format!("line-{:016x}", hash(json)).into());
    let entry = match (line.kind.word(), line.subtype.word(), line.message.take()) {
        ("assistant", _, Some(message)) if message.is_synthetic() => ErrorLine::of(Loose(json))
            .final_status
            .count()
            .map_or(Entry::Other, |status| Entry::Failure(own_id(), Some(status))),
        ("assistant", _, message) => {
            let message = *message.unwrap_or_default();
            let id = message.id.owned().or(line.request_id.owned()).unwrap_or_else(own_id);
            Entry::Reply(line.reply(id, &message).into())
        }
        ("progress", ..) => match line.data.take() {
            Some(progress) => {
                line.agent_id = progress.agent_id;
                progress.reply().map_or(Entry::Other, |reply| Entry::Reply(reply.into()))
            }
            None => Entry::Other,
        },
        ("result" | "cost-state", ..) => Sums::of(Loose(json))
            .statement()
            .map_or(Entry::Other, |statement| Entry::Statement(statement.into())),
        ("system", "api_error", _) => {
            Entry::Failure(own_id(), ApiError::of(ErrorLine::of(Loose(json)).error).status.count())
        }
        ("system", "init", _) => {
            let source = InitLine::of(Loose(json)).key_source.word();
            Entry::Opening { has_api_key: KEY_SOURCES.contains(&source) }
        }
        ("rate_limit_event", ..) => Entry::Limits(printed_limits(Loose(json))),
        ("system", "compact_boundary", _) => Entry::Compaction,
        ("api-request", ..) => Entry::Request(Request::of(Loose(json), is_full).into()),
        ("attachment", ..) => attachment(&AttachmentLine::of(Loose(json)), is_full, own_id),
        _ if !is_full => Entry::Other,
        ("api-request-shape", ..) => {
            let (hash, shape) = PromptShape::of(Loose(json));
            Entry::PromptShape(hash, shape)
        }
        ("user", _, Some(message)) => {
            let is_own = line.is_own.is_true();
            Entry::Input(
                input::of_user(&message.content, is_own, line.tool_use_result, aside).into(),
            )
        }
        (kind @ ("custom-title" | "ai-title" | "summary"), ..) => {
            Title::of(kind, Loose(json)).map_or(Entry::Other, Entry::Title)
        }
        ("fork-context-ref", ..) => Entry::Forked,
        _ => Entry::Other,
    };
    let unnamed = || line.is_sidechain.is_true().then(|| "sidechain".into());
    Ok(ClaudeLine {
        session: line.session_id.or(line.printed_session_id).owned(),
        agent: line.agent_id.owned().or(line.parent_tool_use_id.owned()).or_else(unnamed),
        cwd: line.cwd.owned(),
        branch: line.git_branch.owned(),
        at_ms: line.timestamp.time_ms(),
        uuid: (is_full && uuid.is_present()).then(|| hash(uuid.0)),
        is_printed: line.printed_session_id.is_present() && !line.session_id.is_present(),
        entry,
    })
}

impl<'a, A: Kept<'a>> Line<'a, A> {
    fn reply(&self, id: CompactString, message: &Message<A>) -> Reply {
        Reply {
            request: self.request_ref.is_present().then(|| hash(self.request_ref.0)),
            is_copy: self.request_session_id.is_present()
                && self.request_session_id.0 != self.session_id.0,
            claimed_usd: self.cost_usd.number(),
            ..Reply::new(id, message)
        }
    }
}

impl<'a, A: Kept<'a>> Progress<'a, A> {
    fn reply(&self) -> Option<Reply> {
        let line = &self.message;
        let message = line.message.as_ref()?;
        if line.kind.word() != "assistant" || message.is_synthetic() || !self.agent_id.is_present()
        {
            return None;
        }
        Some(Reply { is_copy: true, ..line.reply(message.id.owned()?, message) })
    }
}

fn attachment(
    line: &AttachmentLine,
    is_full: bool,
    own_id: impl FnOnce() -> CompactString,
) -> Entry {
    let call = ModelCall::of(line.attachment);
    match call.kind.word() {
        "model_call" => {}
        kind if is_full => {
            return Entry::Input(input::of_attachment(kind, line.attachment, line.rendered).into());
        }
        _ => return Entry::Other,
    }
    let source = call.source.owned().unwrap_or_default();
    if !call.came.is_present() {
        return Entry::SideRequest(source, SideRequest::of(call.sent).model.owned());
    }
    let came = SideReply::of(call.came);
    let purpose = if source == "compact" { Purpose::Compaction } else { Purpose::Helper };
    Entry::SideReply(
        source,
        Counts::of(came.usage).bill(came.request_id.owned().unwrap_or_else(own_id), purpose),
    )
}

//! One line of a reply in a Claude Code log.

use compact_str::CompactString;
use serde::Deserialize;
use turnscope_core::run::{MissCause, Name, Purpose, ReplyBytes, ToolUse};

use super::usage::{Bill, Counts};
use crate::agents::content::{ArgumentBytes, Block, Content};
use crate::provider;
use crate::tools::{self, Arguments, hash};

/// What a signature has even when nothing was thought.
const EMPTY_SIGNATURE_BYTES: u32 = 300;

/// One block of a response. Each repeats the response's whole usage.
pub struct Reply {
    pub bill: Bill,
    /// Calls made inside the response that its own usage leaves out.
    pub inner: Vec<Bill>,
    pub request: Option<u64>,
    /// It repeats a reply of another session, or of a subagent that has a log of its own.
    pub is_copy: bool,
    pub claimed_usd: Option<f64>,
    pub miss_reason: Option<MissCause>,
    pub said: ReplyBytes,
    /// The size of that, and of its tool uses.
    pub bytes: u32,
    /// Tells the line from the other lines of its response.
    pub fingerprint: u64,
    pub tools: Vec<(u64, ToolUse)>,
}

loose_struct! {
    pub struct Message<A> {
        id, model, stop_reason, diagnostics;
        usage: Counts<'a>, content: Content<'a, A>
    }
}

loose_struct! { struct Diagnostics { cache_miss_reason } }
loose_struct! { struct MissReason { kind = "type" } }

/// What a reading keeps of a tool's arguments.
pub trait Kept<'a>: Deserialize<'a> + Default {
    /// The size of the arguments, and the use if that is wanted.
    fn measure(block: &Block<Self>) -> (u32, Option<ToolUse>);
}

impl Kept<'_> for ArgumentBytes {
    fn measure(block: &Block<Self>) -> (u32, Option<ToolUse>) {
        (block.input.0, None)
    }
}

impl<'a> Kept<'a> for Arguments<'a> {
    fn measure(block: &Block<Self>) -> (u32, Option<ToolUse>) {
        let tool = tools::with_arguments(&tools::name(block.name), &block.input);
        (tool.argument_bytes, Some(tool))
    }
}

impl<A> Message<'_, A> {
    /// Claude Code wrote it itself, and no model did.
    pub fn is_synthetic(&self) -> bool {
        self.model.word() == "<synthetic>"
    }
}

/// The log may hide a model's thinking, but its signature holds all of it, in base 64.
fn thinking_bytes<A>(block: &Block<A>) -> u32 {
    let sealed =
        tools::written_bytes(block.signature).saturating_sub(EMPTY_SIGNATURE_BYTES) / 4 * 3;
    sealed.max(tools::written_bytes(block.thinking))
}

impl Reply {
    pub fn new<'a, A: Kept<'a>>(id: CompactString, message: &Message<A>) -> Self {
        let counts = &message.usage;
        let model = message.model.text();
        let model = model.as_deref().map(provider::without_context_mark).map(CompactString::from);
        let iterations: Vec<Counts> = counts.iterations.list();
        let inner_calls = iterations.iter().enumerate().filter_map(|(index, counts)| {
            let purpose = match counts.kind.word() {
                "advisor_message" => Purpose::Helper,
                "compaction" => Purpose::Compaction,
                _ => return None,
            };
            Some(Bill {
                model: counts.model.owned().or(model.clone()),
                ..counts.bill(format!("{id}#{index}").into(), purpose)
            })
        });
        let inner = inner_calls.collect();
        let mut bill = Bill { model, ..counts.bill(id, Purpose::Task) };
        // Until a line has a stop reason, the output is the count from the opening of the stream.
        bill.usage.tokens.provisional =
            !message.stop_reason.is_present() && bill.usage.tokens.output.is_some();
        let reason = Diagnostics::of(message.diagnostics).cache_miss_reason;
        let reason = reason.owned::<Name>().or(MissReason::of(reason).kind.owned());
        let blocks = &message.content.blocks;
        let said = ReplyBytes {
            text: message.content.text_bytes(),
            reasoning: blocks.iter().map(thinking_bytes).fold(0, u32::saturating_add),
        };
        let mut reply = Self {
            bill,
            inner,
            request: None,
            is_copy: false,
            claimed_usd: None,
            // These two say that the provider could not tell.
            miss_reason: reason
                .filter(|reason| !matches!(&**reason, "unavailable" | "previous_message_not_found"))
                .and_then(|reason| reason.parse().ok()),
            said,
            bytes: said.text.saturating_add(said.reasoning),
            fingerprint: u64::from(said.text) << 32 | u64::from(said.reasoning),
            tools: Vec::new(),
        };
        for block in blocks.iter().filter(|block| block.kind.word() == "tool_use") {
            let (bytes, tool) = A::measure(block);
            let id = hash(block.id.0);
            reply.bytes = reply.bytes.saturating_add(bytes).saturating_add(ToolUse::MARKUP_BYTES);
            reply.fingerprint ^= id;
            reply.tools.extend(tool.map(|tool| (id, tool)));
        }
        reply
    }
}

//! What reaches a model between two calls, beside its tools' results.

use itertools::Itertools;
use turnscope_core::run::{Addition, Context, Definition, Name, Part, Prompt};

const LONGEST_OPENING: usize = 80;

#[derive(Default)]
pub struct Incoming {
    pub message_bytes: u64,
    pub prompt: Option<Prompt>,
    pub additions: Vec<Addition>,
}

/// The first words of a text, on one line.
pub fn opening(text: &str) -> Option<Name> {
    let head = &text[..text.floor_char_boundary(20 * LONGEST_OPENING)];
    // A tag that wraps the text says nothing of it.
    let unwrapped = opening_tag(head).and_then(|_| Some(head.split_once('>')?.1));
    let line = unwrapped.unwrap_or(head).split_whitespace().join(" ");
    match line.char_indices().nth(LONGEST_OPENING) {
        Some((end, _)) => Some(format!("{}…", line[..end].trim_end()).into()),
        None => (!line.is_empty()).then(|| line.into()),
    }
}

/// The name of the tag that a text opens with, as `skill` in `<skill>`.
pub fn opening_tag(text: &str) -> Option<&str> {
    let rest = text.trim_start().strip_prefix('<')?;
    let end = rest.find(|letter: char| !letter.is_ascii_alphabetic() && !"_-".contains(letter))?;
    Some(&rest[..end])
}

/// What stands between `<tag>` and the next tag.
pub fn inside<'t>(text: &'t str, tag: &str) -> Option<&'t str> {
    text.split_once(&format!("<{tag}>"))?.1.split('<').next()
}

impl Incoming {
    pub fn message(message_bytes: u64) -> Self {
        Self { message_bytes, ..Self::default() }
    }

    /// What stands before a context's first message.
    pub fn start(system_bytes: u64, definitions: &[Definition]) -> Self {
        let mut start = Self::default();
        let mut built_in = 0;
        for definition in definitions {
            match &definition.server {
                Some(server) => start.add_of_server(server, definition.bytes),
                None => built_in += definition.bytes,
            }
        }
        start.add(Part::BuiltInTools, None, built_in);
        start.add(Part::SystemPrompt, None, system_bytes);
        start
    }

    /// A message of the user's own.
    pub fn typed(text: &str, bytes: u64) -> Self {
        let mut incoming = Self::default();
        incoming.add_typed(text, bytes);
        incoming
    }

    /// The first words that the user typed name the prompt.
    pub fn add_typed(&mut self, text: &str, bytes: u64) {
        self.message_bytes += bytes;
        let prompt = self.prompt.get_or_insert_default();
        prompt.opening = prompt.opening.take().or_else(|| opening(text));
    }

    pub fn add(&mut self, part: Part, label: Option<&str>, bytes: u64) {
        if bytes > 0 {
            self.additions
                .push(Addition { label: label.map(Name::from), ..Addition::new(part, bytes) });
        }
    }

    pub fn add_of_server(&mut self, server: &str, bytes: u64) {
        match self
            .additions
            .iter_mut()
            .rev()
            .take(64)
            .find(|known| known.server.as_deref() == Some(server))
        {
            Some(known) => known.bytes += bytes,
            None => self
                .additions
                .push(Addition { server: Some(server.into()), ..Addition::new(Part::Mcp, bytes) }),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.message_bytes == 0 && self.additions.is_empty()
    }

    /// Of two prompts before one call, the later is the one that it answers.
    pub fn enter(self, context: &mut Context) {
        context.message_bytes += self.message_bytes;
        context.additions.reserve_exact(if context.additions.is_empty() {
            self.additions.len()
        } else {
            0
        });
        context.additions.extend(self.additions);
        context.prompt = self.prompt.or(context.prompt.take());
    }
}

//! A message's content, as text or as blocks. It can be large, so it is taken apart in the pass
//! that parses its line.

use std::borrow::Cow;

use serde::de::{MapAccess, SeqAccess};
use serde::{Deserialize, Deserializer};

use crate::read::tolerant::{self, Key, List, Tolerant};
use crate::tools::{self, Arguments, IMAGE_BYTES};

/// So much of a plain text is kept, to tell what it is.
const HEAD_BYTES: usize = 2000;

loose_struct! {
    /// `A` is what is kept of a tool's arguments.
    pub struct Block<A> {
        kind = "type", id, name, tool_use_id, content, is_error, text, thinking, signature;
        input: A
    }
}

pub struct Content<'a, A = Arguments<'a>> {
    /// The start of a plain text, and the size of it all.
    plain: Option<(String, u64)>,
    pub blocks: Vec<Block<'a, A>>,
}

/// A text or an image in a message.
pub struct Piece<'c> {
    /// Empty for an image. Of a long text it may be only the start.
    pub text: Cow<'c, str>,
    pub bytes: u64,
}

/// A tool's arguments, when only their size is wanted.
#[derive(Default)]
pub struct ArgumentBytes(pub u32);

impl<A> Content<'_, A> {
    /// All but its tool results.
    pub fn pieces(&self) -> impl Iterator<Item = Piece<'_>> {
        let plain =
            self.plain.iter().map(|(head, bytes)| Piece { text: head.into(), bytes: *bytes });
        plain.chain(self.blocks.iter().filter_map(|block| match block.kind.word() {
            "image" | "input_image" | "document" => {
                Some(Piece { text: "".into(), bytes: IMAGE_BYTES })
            }
            _ => block.text.text().map(|text| Piece { bytes: text.len() as u64, text }),
        }))
    }

    /// The size of its texts, as a part of a reply.
    pub fn text_bytes(&self) -> u32 {
        let plain = self.plain.as_ref().map_or(0, |&(_, bytes)| bytes as u32);
        self.blocks
            .iter()
            .map(|block| tools::written_bytes(block.text))
            .fold(plain, u32::saturating_add)
    }
}

impl<A> Default for Content<'_, A> {
    fn default() -> Self {
        Self { plain: None, blocks: Vec::new() }
    }
}

impl<'de: 'a, 'a, A: Default + Deserialize<'de>> Tolerant<'de> for Content<'a, A> {
    fn from_text(text: &str) -> Self {
        let head = text[..text.floor_char_boundary(HEAD_BYTES)].into();
        Self { plain: Some((head, text.len() as u64)), blocks: Vec::new() }
    }

    fn from_array<S: SeqAccess<'de>>(blocks: S) -> Result<Self, S::Error> {
        Ok(Self { plain: None, blocks: List::from_array(blocks)?.0 })
    }
}

impl<'de: 'a, 'a, A: Default + Deserialize<'de>> Deserialize<'de> for Content<'a, A> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        tolerant::deserialize(deserializer)
    }
}

impl<'de> Tolerant<'de> for ArgumentBytes {
    fn from_object<M: MapAccess<'de>>(mut entries: M) -> Result<Self, M::Error> {
        let mut bytes = 0_u32;
        while let Some((key, value)) = entries.next_entry::<Key, _>()? {
            bytes = bytes.saturating_add(tools::argument_bytes(key.length(), value));
        }
        Ok(Self(bytes))
    }
}

impl<'de> Deserialize<'de> for ArgumentBytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        tolerant::deserialize(deserializer)
    }
}

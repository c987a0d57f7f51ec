//! A message's content, as text or as blocks. It can be large, so it is taken apart in the pass that parses its line.

use std::fmt;

use serde::de::{IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

use crate::read::loose::Loose;
use crate::tools::{self, Arguments, IMAGE_BYTES};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Block<'a> {
    #[serde(borrow, rename = "type")]
    pub kind: Loose<'a>,
    pub id: Loose<'a>,
    pub name: Loose<'a>,
    pub input: Option<Arguments<'a>>,
    pub tool_use_id: Loose<'a>,
    pub content: Loose<'a>,
    pub is_error: Loose<'a>,
    text: Loose<'a>,
}

#[derive(Default)]
pub struct Content<'a> {
    text_bytes: u64,
    pub blocks: Vec<Block<'a>>,
}

impl Content<'_> {
    /// The size of all but its tool results.
    pub fn message_bytes(&self) -> u64 {
        let size = |block: &Block| match block.kind.word() {
            "image" | "input_image" | "document" => IMAGE_BYTES,
            _ => tools::size(block.text),
        };
        self.text_bytes + self.blocks.iter().map(size).sum::<u64>()
    }
}

impl From<IgnoredAny> for Content<'_> {
    fn from(_: IgnoredAny) -> Self {
        Self::default()
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Content<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

impl<'de: 'a, 'a> Visitor<'de> for Content<'a> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("text or blocks")
    }

    fn visit_str<E>(self, text: &str) -> Result<Self, E> {
        Ok(Self { text_bytes: text.len() as u64, ..self })
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, blocks: A) -> Result<Self, A::Error> {
        Ok(Self { blocks: Deserialize::deserialize(serde::de::value::SeqAccessDeserializer::new(blocks))?, ..self })
    }
}

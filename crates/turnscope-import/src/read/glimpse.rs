//! A look at a record's top-level keys, which works even when the record is cut short.

use std::fmt;
use std::sync::LazyLock;

use compact_str::CompactString;
use memchr::memmem::Finder;
use serde::de::{Deserializer, IgnoredAny, MapAccess, Visitor};

use super::loose::Loose;

#[derive(Default)]
pub struct Glimpse {
    keys: Vec<CompactString>,
    /// The value of `type`.
    pub kind: Option<CompactString>,
}

impl Glimpse {
    pub fn of(json: &[u8]) -> Self {
        let mut glimpse = Self::default();
        // Whatever was seen before a fault still counts.
        let _ = serde_json::Deserializer::from_slice(json).deserialize_map(&mut glimpse);
        glimpse
    }

    /// The value of a record's `type`. That is most often among its first keys, and then the rest
    /// is not read.
    pub fn kind_of(json: &str) -> CompactString {
        let bytes = json.as_bytes();
        let own_keys = &bytes[..memchr::memchr_iter(b'{', bytes).nth(1).unwrap_or(bytes.len())];
        static KEY: LazyLock<Finder> = LazyLock::new(|| Finder::new(r#""type":""#));
        let quick =
            KEY.find(own_keys).and_then(|at| json[at + KEY.needle().len()..].split('"').next());
        quick.map(Into::into).or_else(|| Self::of(bytes).kind).unwrap_or_default()
    }

    /// The document that `head` begins, or the first item of its array, then each line that opens
    /// an object.
    pub fn records(head: &[u8]) -> impl Iterator<Item = Self> {
        Self::starts(head).map(Self::of)
    }

    /// The rest of `head` from each of its records on.
    pub fn starts(head: &[u8]) -> impl Iterator<Item = &[u8]> {
        let start = head.trim_ascii_start();
        let lines = head.split(|&byte| byte == b'\n').skip(1).filter(|line| line.starts_with(b"{"));
        let rest_of_head = |line: &[u8]| &head[line.as_ptr().addr() - head.as_ptr().addr()..];
        std::iter::once(start.strip_prefix(b"[").unwrap_or(start)).chain(lines.map(rest_of_head))
    }

    pub fn has(&self, key: &str) -> bool {
        self.keys.iter().any(|known| known == key)
    }

    pub fn has_all(&self, keys: &[&str]) -> bool {
        keys.iter().all(|key| self.has(key))
    }

    pub fn has_any(&self, keys: &[&str]) -> bool {
        keys.iter().any(|key| self.has(key))
    }
}

impl<'de> Visitor<'de> for &mut Glimpse {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<(), A::Error> {
        while let Some(key) = entries.next_key::<CompactString>()? {
            let is_type = key == "type";
            self.keys.push(key);
            if is_type {
                self.kind = entries.next_value::<Loose>()?.owned();
            } else {
                entries.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}

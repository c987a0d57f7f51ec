//! Field types. Each states its rule once, and both its check and its JSON Schema follow from that.

use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use compact_str::CompactString;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{Error, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sha2::{Digest, Sha256};

use super::strict::unexpected;
use crate::Decimal;

pub type TokenCount = Count<1_000_000_000>;
/// A whole run's count.
pub type Metric = Count<1_000_000_000_000>;
/// A whole run's cost or duration.
pub type Quantity = Amount<1_000_000_000_000>;
/// Money for each million tokens.
pub type Rate = Amount<1_000_000>;
pub type Percentage = Amount<1000>;

/// A JSON scalar with a rule. Whatever a type does not read is refused.
trait Scalar: Sized {
    fn rule() -> String;
    fn schema() -> Schema;
    fn from_text(_: &str) -> Option<Self> {
        None
    }

    fn from_number(_: f64) -> Option<Self> {
        None
    }
}

struct ScalarVisitor<T>(PhantomData<T>);

impl<T: Scalar> Visitor<'_> for ScalarVisitor<T> {
    type Value = T;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&T::rule())
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<T, E> {
        T::from_text(text)
            .ok_or_else(|| unexpected(&format!("other text ({} bytes)", text.len()), &self))
    }

    fn visit_f64<E: Error>(self, number: f64) -> Result<T, E> {
        T::from_number(number).ok_or_else(|| {
            unexpected(zmij::Buffer::new().format(number).trim_end_matches(".0"), &self)
        })
    }

    // Every limit is below 2^53, so an integer that a double would round is refused anyway.
    fn visit_u64<E: Error>(self, number: u64) -> Result<T, E> {
        self.visit_f64(number as f64)
    }

    fn visit_i64<E: Error>(self, number: i64) -> Result<T, E> {
        self.visit_f64(number as f64)
    }
}

macro_rules! scalar {
    ([$($generics:tt)*] $type:ty) => {
        impl<'de, $($generics)*> Deserialize<'de> for $type {
            fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_any(ScalarVisitor(PhantomData))
            }
        }

        impl<$($generics)*> std::str::FromStr for $type {
            type Err = String;
            fn from_str(text: &str) -> Result<Self, String> {
                let number = || Self::from_number(text.parse().ok()?);
                let found = Self::from_text(text).or_else(number);
                found.ok_or_else(|| format!("expected {}", Self::rule()))
            }
        }

        impl<$($generics)*> JsonSchema for $type {
            fn inline_schema() -> bool {
                true
            }


            fn schema_name() -> Cow<'static, str> {
                std::any::type_name::<Self>().into()
            }


            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                Self::schema()
            }
        }
    };
}

scalar!([] Version);
scalar!([] Currency);
scalar!([] Fingerprint);
scalar!([const MAX: u64] Count<MAX>);
scalar!([const MAX: u64] Amount<MAX>);
scalar!([const MIN: usize, const MAX: usize, const RULE: u8] Text<MIN, MAX, RULE>);

/// The number 1, which is the version of every request and report.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Version;

impl Scalar for Version {
    fn rule() -> String {
        "version 1".into()
    }

    fn schema() -> Schema {
        json_schema!({"type": "integer", "const": 1})
    }

    fn from_number(number: f64) -> Option<Self> {
        (number == 1.0).then_some(Self)
    }
}

impl Serialize for Version {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_u8(1)
    }
}

/// A whole number from 0 to `MAX`. As in JSON Schema, `100.0` and `1e2` are whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(transparent)]
pub struct Count<const MAX: u64>(u64);

impl<const MAX: u64> Count<MAX> {
    pub const MAX: u64 = MAX;

    pub fn new(value: u64) -> Option<Self> {
        (value <= MAX).then_some(Self(value))
    }

    pub fn get(self) -> u64 {
        self.0
    }
}

impl<const MAX: u64> Scalar for Count<MAX> {
    fn rule() -> String {
        format!("a whole number from 0 to {MAX}")
    }

    fn schema() -> Schema {
        json_schema!({"type": "integer", "minimum": 0, "maximum": MAX})
    }

    fn from_number(number: f64) -> Option<Self> {
        Self::new(number as u64).filter(|count| count.0 as f64 == number)
    }
}

/// An exact number from 0 to `MAX`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(transparent)]
pub struct Amount<const MAX: u64>(Decimal);

impl<const MAX: u64> Amount<MAX> {
    pub fn new(value: Decimal) -> Option<Self> {
        (Decimal::ZERO..=MAX.into()).contains(&value).then_some(Self(value))
    }

    pub fn from_f64(value: f64) -> Option<Self> {
        if (0.0..=MAX as f64).contains(&value) { Decimal::from_f64(value).map(Self) } else { None }
    }
}

impl<const MAX: u64> Deref for Amount<MAX> {
    type Target = Decimal;
    fn deref(&self) -> &Decimal {
        &self.0
    }
}

impl<const MAX: u64> Scalar for Amount<MAX> {
    fn rule() -> String {
        format!("a number from 0 to {MAX}")
    }

    fn schema() -> Schema {
        json_schema!({"type": "number", "minimum": 0, "maximum": MAX})
    }

    fn from_number(number: f64) -> Option<Self> {
        Self::from_f64(number)
    }
}

const ANY_CHARACTERS: u8 = 0;
const PRINTABLE: u8 = 1;
const PRINTABLE_BY_PATTERN: u8 = 2;

/// Text that may hold any character.
pub type FreeText<const MIN: usize, const MAX: usize> = Text<MIN, MAX, ANY_CHARACTERS>;
/// Text that is not blank and holds no control character.
pub type Label<const MAX: usize = 128> = Text<1, MAX, PRINTABLE>;
/// A label whose schema also spells the rule as a pattern, as the published compare and study
/// schemas do.
pub type Id<const MAX: usize = 128> = Text<1, MAX, PRINTABLE_BY_PATTERN>;

/// Text of `MIN` to `MAX` UTF-8 bytes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
#[serde(transparent)]
pub struct Text<const MIN: usize, const MAX: usize, const RULE: u8>(CompactString);

impl<const MIN: usize, const MAX: usize, const RULE: u8> Text<MIN, MAX, RULE> {
    /// Any text as a valid value. Text that breaks the rule is cut and given a hash, so distinct
    /// texts stay distinct.
    pub fn fit(text: &str) -> Self {
        Self::from_text(text).unwrap_or_else(|| {
            let printable = text.replace(char::is_control, " ");
            let head = &printable[..printable.floor_char_boundary(MAX - 13)];
            Self(format!("{head}~{}", hex::encode(&Sha256::digest(text)[..6])).into())
        })
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl<const MIN: usize, const MAX: usize, const RULE: u8> Scalar for Text<MIN, MAX, RULE> {
    fn rule() -> String {
        match RULE {
            ANY_CHARACTERS => format!("text of {MIN} to {MAX} UTF-8 bytes"),
            _ => format!(
                "text of at most {MAX} UTF-8 bytes, not blank and without control characters"
            ),
        }
    }

    fn schema() -> Schema {
        let mut schema = json_schema!({
            "type": "string",
            "minLength": MIN,
            "maxLength": MAX,
            "x-maxUtf8Bytes": MAX,
        });
        if RULE == PRINTABLE_BY_PATTERN {
            schema.insert("pattern".into(), r"^(?!\s*$)[^\u0000-\u001f\u007f-\u009f]+$".into());
        }
        schema
    }

    fn from_text(text: &str) -> Option<Self> {
        let printable = || !text.trim_start().is_empty() && !text.contains(char::is_control);
        ((MIN..=MAX).contains(&text.len()) && (RULE == ANY_CHARACTERS || printable()))
            .then(|| Self(text.into()))
    }
}

impl<const MIN: usize, const MAX: usize, const RULE: u8> Deref for Text<MIN, MAX, RULE> {
    type Target = str;
    fn deref(&self) -> &str {
        &self.0
    }
}

impl<const MIN: usize, const MAX: usize, const RULE: u8> fmt::Display for Text<MIN, MAX, RULE> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// Three capital letters.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(transparent)]
pub struct Currency(CompactString);

impl Currency {
    pub const USD: Self = Self(CompactString::const_new("USD"));

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl Scalar for Currency {
    fn rule() -> String {
        "a currency code of three capital letters, such as USD".into()
    }

    fn schema() -> Schema {
        json_schema!({"type": "string", "pattern": "^[A-Z]{3}$"})
    }

    fn from_text(text: &str) -> Option<Self> {
        (text.len() == 3 && text.bytes().all(|byte| byte.is_ascii_uppercase()))
            .then(|| Self(text.into()))
    }
}

/// A SHA-256 digest, written `sha256:` and 64 hex digits. It is kept as those digits: nothing needs
/// the bytes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Fingerprint([u8; 71]);

impl Fingerprint {
    const PREFIX: &str = "sha256:";

    pub fn of(content: impl AsRef<[u8]>) -> Self {
        let mut text = [0; 71];
        let (prefix, digits) = text.split_at_mut(Self::PREFIX.len());
        prefix.copy_from_slice(Self::PREFIX.as_bytes());
        hex::encode_to_slice(Sha256::digest(content), digits).expect("a digest is 64 hex digits");
        Self(text)
    }

    /// The fingerprint of a value's compact JSON.
    pub fn of_json(value: &impl Serialize) -> Self {
        Self::of(serde_json::to_vec(value).expect("TurnScope's own types serialize"))
    }

    pub fn as_str(&self) -> &str {
        str::from_utf8(&self.0).expect("a fingerprint is ASCII")
    }

    pub fn digits(&self) -> &str {
        &self.as_str()[Self::PREFIX.len()..]
    }
}

impl fmt::Debug for Fingerprint {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.as_str())
    }
}

impl Scalar for Fingerprint {
    fn rule() -> String {
        "`sha256:` and 64 lowercase hex digits".into()
    }

    fn schema() -> Schema {
        json_schema!({"type": "string", "pattern": "^sha256:[0-9a-f]{64}$"})
    }

    fn from_text(text: &str) -> Option<Self> {
        let digits = text.strip_prefix(Self::PREFIX)?.bytes();
        // No early exit: a plain fold compiles to vector instructions.
        let is_hex =
            digits.fold(true, |all, digit| all & matches!(digit, b'0'..=b'9' | b'a'..=b'f'));
        if is_hex { text.as_bytes().try_into().ok().map(Self) } else { None }
    }
}

impl Serialize for Fingerprint {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

//! Objects and lists that take any JSON. An unknown or repeated key, or a value of another type
//! than was expected, is never an error: that field is just absent. So a record is judged only by
//! the fields that its reader needs.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

use compact_str::CompactString;
use serde::de::{IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};

/// Declares a struct for a JSON object. The fields before the `;` are
/// [`Loose`](super::loose::Loose). A field is read from the key of its own name, or from those
/// after its `=`. Of a loose field's several values, the first one counts.
macro_rules! loose_struct {
    (
        $(#[$meta:meta])*
        $visibility:vis struct $name:ident $(<$generic:ident>)? {
            $($loose:ident $(= $($loose_key:literal)|+)?),*
            $(; $($typed:ident $(= $($typed_key:literal)|+)? : $type:ty),+)?
        }
    ) => {
        #[derive(Default)]
        $(#[$meta])*
        $visibility struct $name<'a $(, $generic)?> {
            $($visibility $loose: $crate::read::loose::Loose<'a>,)*
            $($($visibility $typed: $type,)+)?
            borrows: std::marker::PhantomData<&'a ()>,
        }

        #[allow(dead_code, reason = "some are only ever a whole document or a field")]
        impl<'a $(, $generic: Default + serde::Deserialize<'a>)?> $name<'a $(, $generic)?> {
            /// Every field is absent unless `json` is an object.
            $visibility fn of(json: $crate::read::loose::Loose<'a>) -> Self {
                json.parse().unwrap_or_default()
            }
        }

        impl<'de: 'a, 'a $(
            ,
            $generic: Default + serde::Deserialize<'de>,
        )?> $crate::read::tolerant::Tolerant<'de>
            for $name<'a $(, $generic)?>
        {
            fn from_object<M: serde::de::MapAccess<'de>>(mut entries: M) -> Result<Self, M::Error> {
                let mut object = Self::default();
                while let Some(key) = entries.next_key::<$crate::read::tolerant::Key>()? {
                    $(if loose_struct!(@is key $loose $($($loose_key)+)?) {
                        object.$loose = object.$loose.or(entries.next_value()?);
                        continue;
                    })*
                    $($(if loose_struct!(@is key $typed $($($typed_key)+)?) {
                        object.$typed = entries.next_value()?;
                        continue;
                    })+)?
                    entries.next_value::<serde::de::IgnoredAny>()?;
                }
                Ok(object)
            }
        }

        impl<'de: 'a, 'a $(, $generic: Default + serde::Deserialize<'de>)?> serde::Deserialize<'de>
            for $name<'a $(, $generic)?>
        {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                $crate::read::tolerant::deserialize(deserializer)
            }
        }
    };
    (@is $key:ident $field:ident) => { $key.is(stringify!($field)) };
    (@is $key:ident $field:ident $($spelling:literal)+) => { $($key.is($spelling))||+ };
}

/// A type that is read from some kinds of JSON value, and is its default for any other.
pub trait Tolerant<'de>: Default {
    fn from_object<A: MapAccess<'de>>(entries: A) -> Result<Self, A::Error> {
        IgnoredAny.visit_map(entries).map(|_| Self::default())
    }

    fn from_array<A: SeqAccess<'de>>(items: A) -> Result<Self, A::Error> {
        IgnoredAny.visit_seq(items).map(|_| Self::default())
    }

    fn from_text(_: &str) -> Self {
        Self::default()
    }
}

pub fn deserialize<'de, T: Tolerant<'de>, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<T, D::Error> {
    deserializer.deserialize_any(AnyValue(PhantomData))
}

struct AnyValue<T>(PhantomData<T>);

impl<'de, T: Tolerant<'de>> Visitor<'de> for AnyValue<T> {
    type Value = T;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("any value")
    }

    fn visit_map<A: MapAccess<'de>>(self, entries: A) -> Result<T, A::Error> {
        T::from_object(entries)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<T, A::Error> {
        T::from_array(items)
    }

    fn visit_str<E>(self, text: &str) -> Result<T, E> {
        Ok(T::from_text(text))
    }

    fn visit_unit<E>(self) -> Result<T, E> {
        Ok(T::default())
    }

    fn visit_bool<E>(self, _: bool) -> Result<T, E> {
        Ok(T::default())
    }

    fn visit_u64<E>(self, _: u64) -> Result<T, E> {
        Ok(T::default())
    }

    fn visit_i64<E>(self, _: i64) -> Result<T, E> {
        Ok(T::default())
    }

    fn visit_f64<E>(self, _: f64) -> Result<T, E> {
        Ok(T::default())
    }
}

/// An object's key. It is read as bytes, so that one which is no valid text is only a key that
/// nobody wants.
pub struct Key<'de>(Cow<'de, [u8]>);

impl Key<'_> {
    pub fn length(&self) -> usize {
        self.0.len()
    }

    #[inline(always)]
    pub fn is(&self, name: &str) -> bool {
        *self.0 == *name.as_bytes()
    }
}

impl<'de> Deserialize<'de> for Key<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_bytes(KeyVisitor)
    }
}

struct KeyVisitor;

impl<'de> Visitor<'de> for KeyVisitor {
    type Value = Key<'de>;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a key")
    }

    fn visit_borrowed_bytes<E>(self, key: &'de [u8]) -> Result<Key<'de>, E> {
        Ok(Key(key.into()))
    }

    fn visit_bytes<E>(self, key: &[u8]) -> Result<Key<'de>, E> {
        Ok(Key(key.to_vec().into()))
    }
}

/// Empty unless the value is an array. A list of calls is a `Vec` instead, so that losing it is an
/// error.
pub struct List<T>(pub Vec<T>);

impl<T> Default for List<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Deref for List<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<'de, T: Deserialize<'de>> Tolerant<'de> for List<T> {
    fn from_array<A: SeqAccess<'de>>(items: A) -> Result<Self, A::Error> {
        Vec::deserialize(serde::de::value::SeqAccessDeserializer::new(items)).map(Self)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize(deserializer)
    }
}

/// An object whose keys are data, such as the names of models. It is empty unless the value is an
/// object.
pub struct Map<V>(pub BTreeMap<CompactString, V>);

impl<V> Default for Map<V> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<'de, V: Deserialize<'de>> Tolerant<'de> for Map<V> {
    fn from_object<A: MapAccess<'de>>(mut entries: A) -> Result<Self, A::Error> {
        let mut map = BTreeMap::new();
        while let Some((Key(key), value)) = entries.next_entry()? {
            map.insert(CompactString::from_utf8_lossy(&key), value);
        }
        Ok(Self(map))
    }
}

impl<'de, V: Deserialize<'de>> Deserialize<'de> for Map<V> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserialize(deserializer)
    }
}

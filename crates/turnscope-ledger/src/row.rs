//! A table is declared once, as a struct. Its columns, its SQL and both conversions follow from
//! that.

use turnscope_core::run::Name;

#[derive(Clone, Copy, serde::Serialize)]
#[serde(untagged)]
pub enum Value<'a> {
    Null,
    Number(i64),
    Text(&'a str),
}

pub struct Table {
    pub name: &'static str,
    /// Of two rows with one key, that with the higher `version` counts. The first of these columns
    /// picks the shard.
    pub key: &'static [&'static str],
    pub columns: &'static [Column],
}

pub struct Column {
    pub name: &'static str,
    pub is_text: bool,
    pub is_nullable: bool,
}

impl Table {
    pub fn has_version(&self) -> bool {
        self.columns.iter().any(|column| column.name == "version")
    }
}

pub trait Row: Sized {
    const TABLE: &'static Table;
    fn values(&self) -> Vec<Value<'_>>;
    fn from_values(values: &[Value]) -> Option<Self>;
}

pub trait Cell: Sized {
    const IS_TEXT: bool = false;
    const IS_NULLABLE: bool = false;
    fn to_value(&self) -> Value<'_>;
    fn from_value(value: Value) -> Option<Self>;
}

macro_rules! table {
    (
        $(#[$meta:meta])*
        pub struct $row:ident in $name:ident by $($key:ident),+ {
            $($(#[$field_meta:meta])* pub $field:ident: $kind:ty,)+
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Default)]
        pub struct $row {
            $($(#[$field_meta])* pub $field: $kind,)+
        }

        impl $crate::row::Row for $row {
            const TABLE: &'static $crate::row::Table = &$crate::row::Table {
                name: stringify!($name),
                key: &[$(stringify!($key)),+],
                columns: &[$($crate::row::Column {
                    name: stringify!($field),
                    is_text: <$kind as $crate::row::Cell>::IS_TEXT,
                    is_nullable: <$kind as $crate::row::Cell>::IS_NULLABLE,
                }),+],
            };

            fn values(&self) -> Vec<$crate::row::Value<'_>> {
                vec![$($crate::row::Cell::to_value(&self.$field)),+]
            }


            fn from_values(values: &[$crate::row::Value]) -> Option<Self> {
                let mut values = values.iter().copied();
                Some(Self { $($field: $crate::row::Cell::from_value(values.next()?)?),+ })
            }
        }
    };
}

impl Cell for i64 {
    fn to_value(&self) -> Value<'_> {
        Value::Number(*self)
    }

    /// ClickHouse may put a 64-bit number in quotes.
    fn from_value(value: Value) -> Option<Self> {
        match value {
            Value::Number(number) => Some(number),
            Value::Text(text) => text.parse().ok(),
            Value::Null => None,
        }
    }
}

/// SQLite has no unsigned numbers, so a large hash is stored as the negative one with its bits.
impl Cell for u64 {
    fn to_value(&self) -> Value<'_> {
        Value::Number(self.cast_signed())
    }

    fn from_value(value: Value) -> Option<Self> {
        i64::from_value(value).map(i64::cast_unsigned)
    }
}

impl Cell for bool {
    fn to_value(&self) -> Value<'_> {
        Value::Number((*self).into())
    }

    fn from_value(value: Value) -> Option<Self> {
        i64::from_value(value).map(|number| number != 0)
    }
}

impl Cell for Name {
    const IS_TEXT: bool = true;

    fn to_value(&self) -> Value<'_> {
        Value::Text(self)
    }

    fn from_value(value: Value) -> Option<Self> {
        if let Value::Text(text) = value { Some(text.into()) } else { None }
    }
}

impl<T: Cell> Cell for Option<T> {
    const IS_TEXT: bool = T::IS_TEXT;
    const IS_NULLABLE: bool = true;

    fn to_value(&self) -> Value<'_> {
        self.as_ref().map_or(Value::Null, T::to_value)
    }

    fn from_value(value: Value) -> Option<Self> {
        if let Value::Null = value { Some(None) } else { T::from_value(value).map(Some) }
    }
}

//! TurnScope's arithmetic: values in, values out.
//!
//! Importers make a [`run::Run`], edges parse a request, and everything from there to a report
//! happens here. This crate knows no file, socket, clock or producer.

/// An enum of plain words, spelled alike in JSON, on the command line and in text.
macro_rules! words {
    ($(#[$meta:meta])* pub enum $name:ident { $($(#[$own:meta])* $word:ident),+ $(,)? }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        #[derive(strum::Display, strum::EnumString, strum::IntoStaticStr, strum::VariantNames)]
        #[serde(rename_all = "snake_case")]
        #[strum(serialize_all = "snake_case")]
        $(#[$meta])*
        pub enum $name { $($(#[$own])* $word),+ }

        impl $name {
            pub const ALL: &[Self] = &[$(Self::$word),+];

            pub fn as_str(self) -> &'static str {
                self.into()
            }
        }
    };
}

pub mod advice;
pub mod aggregate;
pub mod api;
mod caching;
mod decimal;
mod density;
pub mod diff;
pub mod experiment;
pub mod limits;
mod lookups;
pub mod measurement;
mod meter;
mod numbering;
pub mod priced;
pub mod pricing;
pub mod profile;
pub mod prompts;
pub mod rates;
pub mod reconcile;
pub mod redact;
pub mod repetition;
pub mod report;
pub mod request;
pub mod roots;
pub mod run;
pub mod selection;
pub mod status;
pub mod tally;
mod timing;
pub mod usage;

pub use decimal::Decimal;

/// "1 call", "1,200 calls".
pub fn counted(count: impl ToString, noun: &str) -> String {
    let count = thousands::Separable::separate_with_commas(&count.to_string());
    format!("{count} {noun}{}", if count == "1" { "" } else { "s" })
}

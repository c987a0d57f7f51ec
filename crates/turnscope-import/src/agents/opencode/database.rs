//! OpenCode's database. It also holds credentials, so only the tables of sessions, messages and
//! parts are queried.
//!
//! OpenCode 2 adds tables of its own beside those of version 1, and either set may be missing.

use std::borrow::Cow;

use rusqlite::{Connection, Result, Row};
use turnscope_core::run::{Name, Tokens, Total};

use super::record::{MessageRecord, PartRecord};
use super::store::{Counts, Session, Store};
use crate::read::database::open;
use crate::read::loose::Loose;
use crate::read::number::Number;
use crate::{Detail, Fault, Job, Source};

pub fn recognises(source: &Source) -> bool {
    open(&source.path).is_ok_and(|database| {
        let has =
            |table| database.prepare(&format!("SELECT id, session_id, data FROM {table}")).is_ok();
        has("message") || has("session_message")
    })
}

pub fn read(source: &Source, job: &Job) -> Result<Store> {
    let mut store = Store::default();
    let mut database = open(&source.path)?;
    let snapshot = database.transaction()?;
    for table in ["session", "session_v2"] {
        each_row(&snapshot, table, |row| {
            let id = row.get("id")?;
            let mut session = session(row);
            // An upgrade does not change what the old messages' counts mean.
            session.version =
                store.sessions.get(&id).and_then(|old| old.version).or(session.version);
            store.sessions.insert(id, session);
            Ok(())
        })?;
    }
    for table in ["message", "session_message"] {
        each_row(&snapshot, table, |row| {
            let id: Name = row.get("id")?;
            let session: Name = row.get("session_id")?;
            match serde_json::from_str::<MessageRecord>(&text(row, "data")) {
                Ok(message) if table == "message" => message.add_version_1(&mut store, id, session),
                Ok(message) => message.add_version_2(&mut store, id, session, &text(row, "type")),
                Err(error) => {
                    let cause =
                        format!("message {id} is not valid JSON from column {}", error.column());
                    job.unreadable(source, Fault::new(cause));
                    store.damaged.push((session, source.damage(crate::tools::hash(&id))));
                }
            }
            Ok(())
        })?;
    }
    if job.options.detail == Detail::Full {
        read_parts(&snapshot, &mut store)?;
    }
    Ok(store)
}

fn read_parts(database: &Connection, store: &mut Store) -> Result<()> {
    each_row(database, "part", |row| {
        PartRecord::of(Loose(&text(row, "data"))).add(
            store,
            row.get("message_id")?,
            row.get("id")?,
        );
        Ok(())
    })?;
    each_row(database, "session_part", |row| {
        let (message, position): (Name, i64) =
            (row.get("message_id")?, row.get("ordinal").unwrap_or_default());
        if store.messages.get(&message).is_some_and(|message| message.is_of_version_2) {
            PartRecord::of(Loose(&text(row, "data"))).add(
                store,
                message,
                format!("{position:06}").into(),
            );
        }
        Ok(())
    })
}

/// Columns are taken by name, since each version has others.
fn each_row(
    database: &Connection,
    table: &str,
    take: impl FnMut(&Row) -> Result<()>,
) -> Result<()> {
    if !database.table_exists(None, table)? {
        return Ok(());
    }
    database
        .prepare(&format!("SELECT * FROM {table}"))?
        .query_map([], take)?
        .try_for_each(|done| done)
}

fn text<'r>(row: &'r Row, column: &str) -> Cow<'r, str> {
    String::from_utf8_lossy(
        row.get_ref(column).ok().and_then(|value| value.as_bytes().ok()).unwrap_or_default(),
    )
}

fn session(row: &Row) -> Session {
    let count = |column| {
        row.get::<_, i64>(column).ok().and_then(|count| Number::Whole(count.try_into().ok()?).sum())
    };
    let tokens = Tokens {
        input: count("tokens_input"),
        output: count("tokens_output"),
        cache_read: count("tokens_cache_read"),
        cache_write: count("tokens_cache_write"),
        reasoning: count("tokens_reasoning"),
        provisional: false,
    };
    let stated = Total::of_tokens(Counts { tokens, total: None }.as_disjoint());
    Session {
        parent: row.get("parent_id").ok(),
        directory: row.get("directory").ok(),
        title: super::record::title(&text(row, "title")),
        created_ms: row.get("time_created").ok(),
        version: text(row, "version").parse().ok(),
        stated: tokens.input.map(|_| Total { claimed_usd: row.get("cost").ok(), ..stated }),
        totals_omit_copies: !text(row, "fork_session_id").is_empty(),
    }
}

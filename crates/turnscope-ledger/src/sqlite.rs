//! A ledger in one file. A sync is one transaction.

use std::fs::{self, OpenOptions};
use std::path::Path;
use std::time::Duration;

use itertools::Itertools;
use rusqlite::types::{Assign, ValueRef};
use rusqlite::{Connection, ErrorCode, OpenFlags, Transaction, TransactionBehavior};

use crate::schema::{TABLES, Table, Value};
use crate::{Access, Error, FORMAT, Result, Rows, Store};

/// "TuSc", which marks the file as a ledger.
const APPLICATION_ID: i64 = 0x5475_5363;

pub fn open(path: &Path, access: Access) -> Result<Connection> {
    if access == Access::Write {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        options.create(true).append(true).open(path)?;
    } else if !path.exists() {
        return Err(Error::Missing);
    }
    // Even a reader may have to write: it rolls back what a killed sync left.
    let mut database =
        Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
    database.busy_timeout(Duration::from_secs(120))?;
    let state = "SELECT * FROM pragma_application_id, pragma_user_version, (SELECT count(*) FROM sqlite_schema)";
    let state = database.query_row(state, [], |row| <(i64, i64, i64)>::try_from(row));
    let is_no_database = |error: &rusqlite::Error| error.sqlite_error_code() == Some(ErrorCode::NotADatabase);
    match state.map_err(|error| if is_no_database(&error) { Error::Foreign } else { error.into() })? {
        (APPLICATION_ID, FORMAT, _) => {}
        (APPLICATION_ID, newer, _) if newer > FORMAT => return Err(Error::Newer(newer)),
        (0, 0, 0) if access == Access::Read => return Err(Error::Missing),
        (0, 0, 0) => {
            let transaction = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
            for table in TABLES {
                let (name, columns, key) =
                    (table.name, table.definitions("INTEGER NOT NULL", "TEXT NOT NULL"), table.key());
                transaction.execute_batch(&format!(
                    "CREATE TABLE IF NOT EXISTS {name} ({columns}, PRIMARY KEY ({key})) WITHOUT ROWID"
                ))?;
            }
            transaction
                .execute_batch(&format!("PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FORMAT}"))?;
            transaction.commit()?;
        }
        _ => return Err(Error::Foreign),
    }
    Ok(database)
}

impl rusqlite::ToSql for Value<'_> {
    fn to_sql(&self, parameter: Assign) -> rusqlite::Result<()> {
        match self {
            Self::Number(number) => number.to_sql(parameter),
            Self::Text(text) => text.to_sql(parameter),
        }
    }
}

impl Store for Connection {
    fn every_version(&self, table: &Table) -> String {
        table.name.into()
    }

    fn latest(&self, table: &Table) -> String {
        self.every_version(table)
    }

    fn query(&self, sql: &str, take: &mut dyn FnMut(&[Value])) -> Result<()> {
        let mut statement = self.prepare(sql)?;
        let width = statement.column_count();
        let mut rows = statement.query([])?;
        while let Some(row) = rows.next()? {
            let value = |column| match row.get_ref(column)? {
                ValueRef::Integer(number) => Ok(Value::Number(number)),
                other => Ok::<_, rusqlite::Error>(Value::Text(other.as_str()?)),
            };
            take(&(0..width).map(value).collect::<rusqlite::Result<Vec<_>>>()?);
        }
        Ok(())
    }

    fn write(&self, table: &Table, rows: Rows) -> Result<()> {
        let (name, key, places) = (table.name, table.key(), table.columns().map(|_| "?").join(", "));
        let updates =
            table.columns().skip(table.key_length).map(|column| format!("{column} = excluded.{column}")).join(", ");
        let mut upsert = self.prepare(&format!("INSERT INTO {name} VALUES ({places}) ON CONFLICT ({key}) DO UPDATE SET {updates} WHERE excluded.version > version"))?;
        for row in rows {
            upsert.execute(rusqlite::params_from_iter(row))?;
        }
        Ok(())
    }

    fn lock(&self) -> Result<Option<Transaction<'_>>> {
        Ok(Some(Transaction::new_unchecked(self, TransactionBehavior::Immediate)?))
    }
}

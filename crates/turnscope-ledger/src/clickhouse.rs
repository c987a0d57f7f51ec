//! A ledger on a ClickHouse server or cluster, over HTTP. The SQL suits version 18.16 and current ones alike.
//!
//! Copies of a row merge only inside one shard and partition. So the shard follows from the row's key, and there is one
//! partition: copies of a call can differ in their run, and even in their time.

use std::io::{BufRead, BufReader, Read};

use itertools::Itertools;
use serde::Deserialize;
use ureq::http::Uri;

use crate::schema::{TABLES, Table, Value};
use crate::{Access, Error, FORMAT, Result, Rows, Store};

const ROWS_PER_INSERT: usize = 100_000;
/// A stopped shard must be an error, and never a smaller total or a write that is put off.
const SETTINGS: &str =
    "insert_distributed_sync=1&skip_unavailable_shards=0&wait_end_of_query=1&max_query_size=16000000";

pub struct Server {
    agent: ureq::Agent,
    origin: String,
    user: String,
    password: Option<String>,
    database: String,
    cluster: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Parameters {
    cluster: Option<String>,
}

impl Server {
    /// `url` is `http[s]://[USER@]HOST[:PORT][/DATABASE][?cluster=NAME]`. No error quotes it, since it might hold a password.
    pub fn new(url: &str, password: Option<String>, agent: ureq::Agent) -> Result<Self> {
        let malformed = || {
            Error::Server("the URL must be http[s]://[USER@]HOST:PORT[/DATABASE][?cluster=NAME], with any password in TURNSCOPE_LEDGER_PASSWORD".into())
        };
        let uri: Uri = url.parse().map_err(|_| malformed())?;
        let (scheme, authority) = uri.scheme_str().zip(uri.authority()).ok_or_else(malformed)?;
        let (user, host) = authority.as_str().rsplit_once('@').unwrap_or(("default", authority.as_str()));
        let Parameters { cluster } =
            serde_urlencoded::from_str(uri.query().unwrap_or_default()).map_err(|_| malformed())?;
        let database = Some(uri.path().trim_matches('/')).filter(|name| !name.is_empty()).unwrap_or("turnscope");
        // These two stand in SQL.
        let is_name = |name: &str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
        if user.contains(':') || !is_name(database) || !cluster.as_deref().is_none_or(is_name) {
            return Err(malformed());
        }
        Ok(Self {
            agent,
            origin: format!("{scheme}://{host}"),
            user: user.into(),
            password,
            database: database.into(),
            cluster,
        })
    }

    /// Safe to print.
    pub fn name(&self) -> String {
        format!("{}/{}", self.origin, self.database)
    }

    pub(crate) fn open(self, access: Access) -> Result<Self> {
        match self.format()? {
            FORMAT => {}
            0 if access == Access::Read => return Err(Error::Missing),
            0 => self.create()?,
            newer => return Err(Error::Newer(newer)),
        }
        Ok(self)
    }

    /// 0 if the ledger is not yet whole.
    fn format(&self) -> Result<i64> {
        let (store, database, mut names): (&dyn Store, _, _) = (self, &self.database, Vec::new());
        let sql = format!("SELECT name FROM system.tables WHERE database = '{database}'");
        store.each_row(&sql, |[name]| names.extend(name.label().map(String::from)))?;
        let has = |wanted: &str| names.iter().any(|name| name == wanted);
        if !has("turnscope_format") {
            let foreign = || Error::Server("it has another program's tables; name another database".into());
            return if TABLES.iter().any(|table| has(table.name)) { Err(foreign()) } else { Ok(0) };
        }
        let version_in = |table: String| -> Result<i64> {
            let mut version = 0;
            store.each_row(&format!("SELECT max(version) FROM {table}"), |[found]| version = found.number())?;
            Ok(version)
        };
        match (version_in(format!("`{database}`.turnscope_format"))?, &self.cluster) {
            // ON CLUSTER gives every node the tables, but only the one that was asked has the version.
            (0, Some(cluster)) if TABLES.iter().all(|table| has(table.name)) => {
                version_in(format!("cluster('{cluster}', '{database}', 'turnscope_format')")).or(Ok(0))
            }
            (version, _) => Ok(version),
        }
    }

    /// The version is written last, so a creation that was cut off is taken up again.
    fn create(&self) -> Result<()> {
        let database = &self.database;
        let statements = |on: &str| {
            let mut statements = vec![
                format!("CREATE DATABASE IF NOT EXISTS `{database}`{on}"),
                format!(
                    "CREATE TABLE IF NOT EXISTS `{database}`.turnscope_format{on} (version Int64) ENGINE = MergeTree() ORDER BY version"
                ),
            ];
            for table in TABLES {
                let create = |name: &str, engine: String| {
                    format!(
                        "CREATE TABLE IF NOT EXISTS `{database}`.{name}{on} ({}) ENGINE = {engine}",
                        table.definitions("Int64", "String")
                    )
                };
                let local = if self.cluster.is_some() { format!("{}_local", table.name) } else { table.name.into() };
                statements.push(create(&local, format!("ReplacingMergeTree(version) ORDER BY ({})", table.key())));
                statements.extend(self.cluster.as_ref().map(|cluster| {
                    create(
                        table.name,
                        format!("Distributed('{cluster}', '{database}', '{local}', toUInt64({}))", table.numbers[0]),
                    )
                }));
            }
            statements
        };
        let run = |on: &str| statements(on).iter().try_for_each(|statement| self.post(statement.as_bytes()).map(drop));
        // ON CLUSTER needs a Keeper. Without one, each node gets its tables from `sync --init`.
        if self.cluster.as_ref().is_none_or(|cluster| run(&format!(" ON CLUSTER `{cluster}`")).is_err()) {
            run("")?;
        }
        self.post(format!("INSERT INTO `{database}`.turnscope_format VALUES ({FORMAT})").as_bytes()).map(drop)
    }

    fn post(&self, body: &[u8]) -> Result<impl BufRead + use<>> {
        let mut request =
            self.agent.post(format!("{}/?{SETTINGS}", self.origin)).header("X-ClickHouse-User", &self.user);
        if let Some(password) = &self.password {
            request = request.header("X-ClickHouse-Key", password);
        }
        let response =
            request.send(body).map_err(|error| Error::Server(format!("the server could not be reached: {error}")))?;
        let (status, mut reader) = (response.status(), BufReader::new(response.into_body().into_reader()));
        if status.is_success() {
            return Ok(reader);
        }
        let mut answer = Vec::new();
        (&mut reader).take(600).read_to_end(&mut answer)?;
        Err(self.refusal(&format!("{status}: {}", String::from_utf8_lossy(&answer))))
    }

    fn refusal(&self, answer: &str) -> Error {
        let answer = self
            .password
            .as_deref()
            .filter(|password| !password.is_empty())
            .map_or(answer.into(), |password| answer.replace(password, "…"));
        let lacks_tables = answer.contains("doesn't exist") || answer.contains("does not exist");
        let remedy = if lacks_tables {
            "\nOn a cluster without a Keeper, run `turnscope sync --init` once with each node's URL."
        } else {
            ""
        };
        Error::Server(format!("the server answered {}{remedy}", answer.lines().take(4).join(" ").trim_end()))
    }
}

impl Store for Server {
    fn every_version(&self, table: &Table) -> String {
        format!("`{}`.{}", self.database, table.name)
    }

    fn latest(&self, table: &Table) -> String {
        self.every_version(table) + " FINAL"
    }

    fn query(&self, sql: &str, take: &mut dyn FnMut(&[Value])) -> Result<()> {
        // Each row stands on a line of its own, so a long answer is never held whole.
        for line in self.post(format!("{sql} FORMAT JSONCompact").as_bytes())?.lines() {
            let line = line?;
            let row = line.trim().trim_end_matches(',');
            if row.starts_with('[') && row.len() > 1 {
                let values: Vec<serde_json::Value> =
                    serde_json::from_str(row).map_err(|_| self.refusal("with a row that is not JSON"))?;
                let values = values
                    .iter()
                    .map(|value| value.as_i64().map_or(Value::Text(value.as_str().unwrap_or_default()), Value::Number));
                take(&values.collect_vec());
            } else if row.contains("DB::Exception") {
                return Err(self.refusal(row));
            } else if row.starts_with("\"rows\":") {
                return Ok(());
            }
        }
        Err(self.refusal("with something other than a whole ClickHouse result; check the URL"))
    }

    fn write(&self, table: &Table, rows: Rows) -> Result<()> {
        for batch in &rows.chunks(ROWS_PER_INSERT) {
            let mut body = format!("INSERT INTO `{}`.{} FORMAT JSONEachRow\n", self.database, table.name).into_bytes();
            for row in batch {
                serde::Serializer::collect_map(&mut serde_json::Serializer::new(&mut body), table.columns().zip(row))
                    .map_err(std::io::Error::from)?;
                body.push(b'\n');
            }
            self.post(&body)?;
        }
        Ok(())
    }
}

//! Which calls count: a period, and the words by which a user names projects, models and runs.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use itertools::Itertools;
use jiff::Timestamp;
use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use serde::Serialize;

use crate::run::{Assumptions, Call, Damage, Name, Run, Setting};

/// Which calls count, and how they are read.
#[derive(Clone)]
pub struct Scope {
    /// The first and last day to count, in `zone`.
    pub since: Option<Date>,
    pub until: Option<Date>,
    pub zone: TimeZone,
    pub filter: Filter,
    pub assumptions: Assumptions,
    /// The user's names for projects, each with the words that pick its folders.
    pub aliases: BTreeMap<String, Vec<String>>,
}

/// Each list that is not empty must have a word that fits.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
pub struct Filter {
    /// A folder's name or its path.
    pub projects: Vec<String>,
    /// A name, or its start.
    pub agents: Vec<String>,
    /// An id, or any unique start of one.
    pub runs: Vec<String>,
    /// Any part of a name.
    pub models: Vec<String>,
    pub branches: Vec<String>,
    pub users: Vec<String>,
}

/// What a report says of its scope.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Selection {
    pub since: Option<Date>,
    pub until: Option<Date>,
    #[serde(flatten)]
    pub filter: Filter,
}

/// What is known of a run without its calls.
#[derive(Clone)]
pub struct RunEntry {
    pub id: Name,
    pub agent: Name,
    pub project: Option<Name>,
    pub repository: Option<u64>,
}

/// A filter's words for runs and projects, settled against the runs that there are.
#[derive(Default)]
pub struct Directory {
    /// The folder that stands for each clone of a repository, or the alias.
    clones: HashMap<Name, Name>,
    projects: Option<HashSet<Name>>,
    runs: Option<HashSet<Name>>,
    agents: Vec<String>,
}

/// A word that names no run, or several.
#[derive(Debug)]
pub struct NoSingleRun {
    pub word: String,
    pub candidates: Vec<Name>,
}

impl Scope {
    pub fn everything() -> Self {
        Self {
            since: None,
            until: None,
            zone: TimeZone::UTC,
            filter: Filter::default(),
            assumptions: Assumptions::default(),
            aliases: BTreeMap::new(),
        }
    }

    pub fn time(&self, at_ms: Option<i64>) -> Option<DateTime> {
        Some(self.zone.to_datetime(Timestamp::from_millisecond(at_ms?).ok()?))
    }

    pub fn day(&self, at_ms: Option<i64>) -> Option<Date> {
        self.time(at_ms).map(DateTime::date)
    }

    fn start_ms(&self, day: Date) -> Option<i64> {
        Some(self.zone.to_timestamp(day.into()).ok()?.as_millisecond())
    }

    pub fn first_ms(&self) -> Option<i64> {
        self.start_ms(self.since?)
    }

    /// The first moment after the period.
    pub fn end_ms(&self) -> Option<i64> {
        self.start_ms(self.until?.tomorrow().ok()?)
    }

    /// A call without a day is within only when no dates were asked for.
    pub(crate) fn holds(&self, day: Option<Date>) -> bool {
        self.since.is_none_or(|since| day.is_some_and(|day| day >= since))
            && self.until.is_none_or(|until| day.is_some_and(|day| day <= until))
    }

    /// Its run is taken to fit.
    pub fn holds_call(&self, call: &Call) -> bool {
        let is_open = self.since.is_none() && self.until.is_none();
        (is_open || self.holds(self.day(call.at_ms))) && self.filter.admits(&call.setting)
    }

    pub(crate) fn may_hold(&self, damage: &Damage) -> bool {
        let ended_before =
            self.day(damage.before_ms).zip(self.since).is_some_and(|(day, since)| day < since);
        let began_after =
            self.day(damage.after_ms).zip(self.until).is_some_and(|(day, until)| day > until);
        !ended_before && !began_after
    }

    pub fn selection(&self) -> Selection {
        Selection { since: self.since, until: self.until, filter: self.filter.clone() }
    }
}

fn any_fits(words: &[String], name: Option<&str>, fits: fn(&str, &str) -> bool) -> bool {
    words.is_empty() || name.is_some_and(|name| words.iter().any(|word| fits(name, word)))
}

fn is_project(folder: &str, word: &str) -> bool {
    let plain = |path: &str| path.replace('\\', "/").trim_end_matches('/').to_lowercase();
    let (folder, word) = (plain(folder), plain(word));
    let is_inside = word.contains('/') && folder.starts_with(&format!("{word}/"));
    folder == word || folder.ends_with(&format!("/{word}")) || is_inside
}

impl Filter {
    pub fn admits(&self, setting: &Setting) -> bool {
        let has_part = |name: &str, word: &str| name.to_lowercase().contains(&word.to_lowercase());
        any_fits(&self.models, setting.model.as_deref(), has_part)
            && any_fits(&self.branches, setting.branch.as_deref(), str::eq)
            && any_fits(&self.users, setting.user.as_deref(), str::eq)
    }

    /// Each list, under the name of its flag.
    pub fn by_flag(&self) -> [(&'static str, &[String]); 6] {
        [
            ("project", &self.projects),
            ("agent", &self.agents),
            ("run", &self.runs),
            ("model", &self.models),
            ("branch", &self.branches),
            ("user", &self.users),
        ]
    }

    /// Whether it leaves out whole runs.
    pub fn picks_runs(&self) -> bool {
        !(self.projects.is_empty() && self.agents.is_empty() && self.runs.is_empty())
    }
}

impl RunEntry {
    pub fn of(run: &Run) -> Self {
        let Run { id, agent, project, repository, .. } = run;
        Self {
            id: id.clone(),
            agent: agent.clone(),
            project: project.clone(),
            repository: *repository,
        }
    }
}

/// The run with this id, or else the only one whose id starts so.
pub fn run_named<'a>(word: &str, ids: impl Iterator<Item = &'a Name>) -> Result<Name, NoSingleRun> {
    let candidates = ids.filter(|id| id.starts_with(word)).unique().cloned().collect_vec();
    match (candidates.iter().find(|&id| **id == *word), &candidates[..]) {
        (Some(id), _) | (None, [id]) => Ok(id.clone()),
        _ => Err(NoSingleRun { word: word.into(), candidates }),
    }
}

/// The first eight characters of a long id, or as many more as set it apart from `ids`.
pub fn short_id<'a>(id: &str, ids: impl Iterator<Item = &'a Name>) -> String {
    let shared = |other: &Name| id.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count();
    let needed =
        ids.filter(|other| ***other != *id).map(shared).max().map_or(0, |shared| shared + 1);
    if id.len() <= 20 { id.into() } else { id[..id.ceil_char_boundary(needed.max(8))].into() }
}

impl Directory {
    pub fn new(entries: &[RunEntry], scope: &Scope) -> Result<Self, NoSingleRun> {
        let Scope { filter, aliases, .. } = scope;
        let folders =
            entries.iter().filter_map(|entry| Some((entry.repository?, entry.project.as_ref()?)));
        let folders = folders
            .unique()
            .sorted_by_key(|&(repository, folder)| (folder.len(), folder, repository));
        // The shortest path is most often the clone that the others were made beside.
        let mut firsts = HashMap::default();
        let mut directory = Self { agents: filter.agents.clone(), ..Self::default() };
        for (repository, folder) in folders {
            let first = *firsts.entry(repository).or_insert(folder);
            directory.clones.entry(folder.clone()).or_insert_with(|| first.clone());
        }
        let all = entries.iter().filter_map(|entry| entry.project.as_ref()).unique();
        for (alias, words) in aliases.iter().filter(|(_, words)| !words.is_empty()) {
            for folder in all.clone().filter(|folder| any_fits(words, Some(folder), is_project)) {
                directory.clones.insert(folder.clone(), alias.as_str().into());
            }
        }
        if !filter.projects.is_empty() {
            let is_asked_for = |name: &Name| any_fits(&filter.projects, Some(name), is_project);
            let named = all
                .filter(|folder| is_asked_for(folder) || is_asked_for(directory.project(folder)));
            directory.projects =
                Some(named.map(|folder| directory.project(folder).clone()).collect());
        }
        if !filter.runs.is_empty() {
            let named = |word: &String| run_named(word, entries.iter().map(|entry| &entry.id));
            directory.runs = Some(filter.runs.iter().map(named).try_collect()?);
        }
        Ok(directory)
    }

    pub fn project<'a>(&'a self, folder: &'a Name) -> &'a Name {
        self.clones.get(folder).unwrap_or(folder)
    }

    pub fn admits(&self, id: &Name, agent: &str, folder: Option<&Name>) -> bool {
        let has_project = |wanted: &HashSet<Name>| {
            folder.is_some_and(|folder| wanted.contains(self.project(folder)))
        };
        let is_agent =
            |name: &str, word: &str| name.to_lowercase().starts_with(&word.to_lowercase());
        self.runs.as_ref().is_none_or(|runs| runs.contains(id))
            && self.projects.as_ref().is_none_or(has_project)
            && any_fits(&self.agents, Some(agent), is_agent)
    }

    /// Gives the run its repository's project, and says whether it counts. A file that gave nothing
    /// could have been any project's and any agent's.
    pub fn take(&self, run: &mut Run) -> bool {
        if let Some(folder) = run.project.clone()
            && *self.project(&folder) != folder
        {
            run.project = Some(self.project(&folder).clone());
            run.worktree.get_or_insert(folder);
        }
        let is_lost = run.threads.is_empty() && run.project.is_none() && !run.damage.is_empty();
        self.admits(&run.id, &run.agent, run.project.as_ref()) || (is_lost && self.runs.is_none())
    }
}

//! Makes runs safe to share. What stays is counts, times, and the names of models, providers,
//! tiers and tools.

use std::sync::{Arc, LazyLock};

use compact_str::CompactString;
use foldhash::HashMap;
use itertools::Itertools;

use regress::Regex;

use crate::numbering::Numbering;
use crate::repetition::Findings;
use crate::request::Label;
use crate::run::{
    Declared, DeclaredCall, Diagnostic, MissCause, Name, Outline, Run, Setting, ToolUse,
};
use crate::selection::Filter;

/// Each pattern's group says whose a model is, and the text beside it takes its place. None of them
/// changes a price.
static OWNERS: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
    let owners = [
        // An AWS account, and the resources that it named itself.
        (r"arn:[\w-]+:[\w-]+:[\w-]*:(\d+)", "000000000000"),
        (
            r"(?:application-inference-profile|(?:custom|imported|provisioned)-model|endpoint)/(.+)",
            "redacted",
        ),
        // A Google Cloud project, and a Fireworks account.
        (r"\b(?:projects|accounts)/(?!fireworks/)([^/]+)", "redacted"),
        // An OpenAI fine-tune's organization, suffix and id.
        (r"\bft:[^:]+:(.+)", "redacted::redacted"),
        // The folder of a model on the user's disk.
        (r"(?:^|/)((?:~?/|[A-Za-z]:\\)(?:.*[/\\])?)", ""),
    ];
    owners
        .map(|(pattern, neutral)| {
            (Regex::new(pattern).expect("the built-in patterns compile"), neutral)
        })
        .into()
});

fn without_owner(model: &str) -> String {
    let mut model = model.to_owned();
    if model.contains([':', '/']) {
        for (owner, neutral) in OWNERS.iter() {
            if let Some(part) = owner.find(&model).and_then(|found| found.group(1)) {
                model.replace_range(part, neutral);
            }
        }
    }
    model
}

/// `call_ids` has the label of each call's id. The findings go, since they are made of ids.
fn redact_declared(declared: &mut Declared, call_ids: &HashMap<CompactString, CompactString>) {
    declared.scope = Label::fit("redacted");
    declared.findings = Findings::default();
    for (step, number) in declared.steps.iter_mut().zip(1..) {
        let label = call_ids.get(&*step.id).map(ToString::to_string);
        step.id = label.unwrap_or_else(|| format!("step-{number}")).into();
    }
    for (fee, number) in declared.fees.iter_mut().zip(1..) {
        fee.id = Label::fit(&format!("fee-{number}"));
    }
}

/// Turns every other name into a label that keeps only its equality, over all that it is given.
pub struct Redactor {
    /// The agents whose names stay.
    public_agents: Vec<&'static str>,
    /// By the word that their labels begin with.
    numberings: HashMap<&'static str, Numbering<Name>>,
    settings: HashMap<Arc<Setting>, Arc<Setting>>,
}

impl Redactor {
    pub fn new(public_agents: Vec<&'static str>) -> Self {
        Self { public_agents, numberings: HashMap::default(), settings: HashMap::default() }
    }

    fn label(&mut self, word: &'static str, name: &str) -> Name {
        let number = self.numberings.entry(word).or_insert_with(Numbering::new).number(name.into());
        format!("{word}-{number}").into()
    }

    fn replace(&mut self, word: &'static str, name: &mut Option<Name>) {
        *name = name.as_deref().map(|name| self.label(word, name));
    }

    fn redact_setting(&mut self, setting: &mut Arc<Setting>) {
        if !self.settings.contains_key(setting) {
            let mut redacted = Setting::clone(setting);
            redacted.model = redacted.model.map(|model| without_owner(&model).into());
            self.replace("branch", &mut redacted.branch);
            self.replace("user", &mut redacted.user);
            self.settings.insert(setting.clone(), redacted.into());
        }
        *setting = self.settings[setting].clone();
    }

    /// The label of a command has an outline of its own, so that advice groups it as before.
    fn target_label(&mut self, tool: &ToolUse, run: &Run) -> Option<Name> {
        let target = run.relative(tool.target.as_deref()?);
        if !tool.is_command {
            return Some(self.label("target", target));
        }
        let Outline { program, file } = Outline::of(tool, target);
        let program = self.label("program", program.as_deref().unwrap_or_default());
        Some(match file {
            Some(file) => {
                format!("{program} ./{}", self.label("target", run.relative(&file))).into()
            }
            None => format!("{program} {}", self.label("target", target)).into(),
        })
    }

    /// The words that pick the same models, now that their owners' names are gone.
    fn model_words(&self, word: &str) -> Vec<String> {
        let filter = Filter { models: vec![word.into()], ..Filter::default() };
        let picked = self.settings.iter().filter(|(setting, _)| filter.admits(setting));
        let picked = picked.map(|(_, redacted)| redacted).collect_vec();
        if picked.is_empty() {
            vec!["redacted-model".into()]
        } else if picked.iter().all(|redacted| filter.admits(redacted)) {
            filter.models
        } else {
            let models = picked.iter().filter_map(|redacted| redacted.model.as_deref());
            models.sorted().dedup().map(String::from).collect()
        }
    }

    /// The same choice of calls, among redacted runs that have already been picked.
    pub fn filter(&mut self, filter: &Filter) -> Filter {
        let models = filter.models.iter().flat_map(|word| self.model_words(word)).collect();
        let mut labels = |word, names: &[String]| {
            names.iter().map(|name| self.label(word, name).to_string()).collect()
        };
        Filter {
            branches: labels("branch", &filter.branches),
            users: labels("user", &filter.users),
            models,
            ..Filter::default()
        }
    }

    pub fn redact(&mut self, run: &mut Run) {
        let mut numbers = Numbering::new();
        let mut thread_id = |id: &Name| Name::from(numbers.number(id.clone()).to_string());
        run.forget_prompts();
        let mut threads = std::mem::take(&mut run.threads);
        let mut calls = 0;
        let mut call_ids = HashMap::default();
        for thread in &mut threads {
            thread.id = thread_id(&thread.id);
            thread.subagent = thread.subagent.as_ref().map(|_| "subagent".into());
            for call in &mut thread.calls {
                calls += 1;
                let id = std::mem::replace(&mut call.id, format!("call-{calls}").into());
                call_ids.insert(id, call.id.clone());
                self.redact_setting(&mut call.setting);
                let Some(context) = &mut call.context else { continue };
                if let Some(DeclaredCall { agent: Some(agent), .. }) =
                    context.declared.as_deref_mut()
                {
                    *agent = thread.id.clone();
                }
                if let Some(MissCause::Other(word)) = &mut context.miss_reason {
                    *word = "other".into();
                }
                for tool in &mut context.tools {
                    tool.target = self.target_label(tool, run);
                    tool.spawned = tool.spawned.as_ref().map(&mut thread_id);
                }
                let blocks = context.blocks.iter_mut().map(|block| &mut block.label);
                let additions = context.additions.iter_mut().map(|addition| &mut addition.label);
                for label in blocks.chain(additions).flatten() {
                    *label = self.label("target", run.relative(label));
                }
            }
        }
        run.threads = threads;
        run.id = self.label("run", &run.id);
        run.worktree = None;
        self.replace("project", &mut run.project);
        if !self.public_agents.contains(&&*run.agent) {
            run.agent = self.label("agent", &run.agent);
        }
        for declared in &mut run.declared {
            redact_declared(declared, &call_ids);
        }
        run.refusals.iter_mut().for_each(|refusal| self.redact_setting(&mut refusal.setting));
    }
}

pub fn redact_diagnostics(diagnostics: &mut [Diagnostic]) {
    for diagnostic in diagnostics {
        diagnostic.file = None;
        diagnostic.message =
            format!("the details of a diagnostic ({}) are redacted", diagnostic.kind);
    }
}

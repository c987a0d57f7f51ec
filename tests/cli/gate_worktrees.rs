//! An arm that names a commit runs that commit's code, and nothing of the working tree's.

use serde_json::json;

use crate::Home;
use crate::plans::{Plan, plan, uses};

const COMMIT: &str = "git -c user.name=test -c user.email=test@example.com commit -qm first";

#[test]
fn a_baseline_runs_its_commit_in_a_worktree_that_is_then_removed() {
    let home = Home::new();
    let text = Plan { more: "gate = 'strict'", ..plan("", "sh built.sh") }.text();
    home.write(
        "repo/evals/plan.toml",
        text.replace("[evaluator]", "setup = 'cp ../agent.sh built.sh'\n[evaluator]"),
    );
    home.write("repo/agent.sh", uses(1000));
    let base = home.shell(&format!(
        "cd repo; git init -q; git add .; {COMMIT}; git rev-parse --short=12 HEAD"
    ));
    home.write("repo/gate.log", "");
    assert!(
        home.exits(2, "study run repo/evals/plan.toml --against HEAD")
            .contains("no change to judge")
    );
    home.write("repo/evals/renamed.toml", &text);
    assert!(
        home.exits(2, "study run repo/evals/renamed.toml --against HEAD")
            .contains("give the plan a [baseline]")
    );
    home.write("repo/agent.sh", uses(1500));
    let verdict = home.exits(1, "study run repo/evals/plan.toml --against HEAD --check");
    assert!(verdict.contains("+50.0% over 6 pairs") && verdict.contains(base.trim()), "{verdict}");
    assert_eq!(home.shell("git -C repo worktree list").lines().count(), 1);
    let again = "study run repo/evals/plan.toml --against HEAD --check --restart";
    home.write(
        "repo/evals/plan.toml",
        text.replace("\"sh built.sh\"", &json!(uses(3000)).to_string()),
    );
    assert!(home.exits(1, again).contains("+200.0%"));
    home.write(
        "repo/evals/plan.toml",
        Plan { more: "gate = 'strict'", ..plan(&uses(9000), &uses(2000)) }.text(),
    );
    assert!(home.exits(1, again).contains("+100.0%"));
    for script in ["sh ~/repo/agent.sh", "sh ../link.sh"] {
        home.shell(&format!(
            "cd repo; ln -sf $PWD/agent.sh link.sh; git add link.sh; {COMMIT} --allow-empty"
        ));
        home.write("repo/evals/other.toml", plan(script, "true").text());
        assert!(
            home.exits(2, "study run repo/evals/other.toml --against HEAD")
                .contains("is in the working tree")
        );
    }
    assert!(home.exits(2, "study run repo/evals/plan.toml --against absent").contains("no commit"));
}

#[test]
fn a_worktree_gets_the_settings_that_no_commit_holds() {
    let home = Home::new();
    home.write(
        "repo/plan.toml",
        Plan { more: "gate = 'strict'", ..plan("", "sh agent.sh") }.text(),
    );
    let agent = |tokens| format!("[ -f src/.env ] && {} || {}", uses(tokens), uses(9000));
    home.write("repo/agent.sh", agent(1000));
    home.write("repo/src/main.py", "");
    home.shell(
        "cd repo; git init -q; git add .; git -c user.name=test -c user.email=test@example.com \
         commit -qm first",
    );
    home.write("repo/src/.env", "MODEL=small");
    home.write("repo/agent.sh", agent(3000));
    assert!(home.exits(1, "study run repo/plan.toml --against HEAD --check").contains("+200.0%"));
    home.shell("cd repo; git add src/.env");
    assert!(
        home.exits(0, "study run repo/plan.toml --against HEAD --check --restart")
            .contains("-66.7%")
    );
}

#[test]
fn in_a_commit_hook_the_baseline_sees_no_file_of_the_change_and_the_commit_stays_whole() {
    let home = Home::new();
    let finds_notes =
        "cd -P .; while [ ! -f NOTES.md ] && [ $PWD != / ]; do cd ..; done; [ -f NOTES.md ]";
    let agent = format!("{finds_notes} && {} || {}", uses(900), uses(1000));
    home.write("repo/plan.toml", Plan { more: "gate = 'strict'", ..plan("", &agent) }.text());
    let commit =
        "git add .; git -c user.name=test -c user.email=test@example.com commit -qam change";
    home.shell(&format!("cd repo; git init -q; {commit}"));
    let gate = "study run plan.toml --against HEAD --check --min-saving-pct 10";
    home.write(
        "repo/.git/hooks/pre-commit",
        format!("#!/bin/sh\n'{}' {gate}", env!("CARGO_BIN_EXE_turnscope")),
    );
    home.write("repo/NOTES.md", "Be brief.");
    let committed = home.shell(&format!(
        "cd repo; chmod +x .git/hooks/pre-commit; {commit}; git show --name-only --format="
    ));
    assert_eq!(committed, "NOTES.md\n");
}

#[test]
fn a_worktree_has_its_submodules_and_no_link_into_the_working_tree() {
    let home = Home::new();
    home.write(".gitconfig", "[protocol \"file\"]\nallow = always\n");
    home.write("skills/brief.md", "Be brief.");
    let agent = format!("[ -f skills/brief.md ] && {} || {}", uses(1000), uses(9000));
    home.write("repo/plan.toml", Plan { more: "gate = 'strict'", ..plan("", &agent) }.text());
    home.shell(&format!("cd skills; git init -q; git add .; {COMMIT}"));
    home.shell(&format!(
        "cd repo; git init -q; git submodule -q add ../skills; git add .; {COMMIT}"
    ));
    home.shell("cd repo; echo change > README.md; git add README.md");
    let gate = "study run repo/plan.toml --against HEAD --check --min-saving-pct 10 --restart";
    home.exits(1, gate);
    home.shell(&format!(
        "cd repo; ln -s $PWD/plan.toml notes; git add notes; {COMMIT}; echo more >> README.md"
    ));
    assert!(home.exits(2, gate).contains("notes is in the working tree"));
}

#[test]
fn shared_settings_may_not_lead_a_commits_arm_into_the_working_tree() {
    let home = Home::new();
    home.write(
        "repo/plan.toml",
        Plan { more: "gate = 'strict'", ..plan("", "sh src/agent.sh") }.text(),
    );
    home.write("repo/src/agent.sh", uses(1000));
    home.shell(&format!("cd repo; git init -q; git add .; {COMMIT}"));
    home.write("repo/src/agent.sh", uses(9000));
    let line = "study run repo/plan.toml --against HEAD";
    let source = home.0.path().join("repo/src");
    let inherited = home.command(line).env("PYTHONPATH", &source).output().unwrap();
    assert!(String::from_utf8_lossy(&inherited.stderr).contains("is in the working tree"));
    let whole = source.display().to_string();
    for value in [&whole, &format!("{whole} # ours"), "$HOME/repo/src"] {
        home.write("repo/.env", format!("CODE={value}\n"));
        let refusal = home.exits(2, &format!("{line} --restart"));
        assert!(refusal.contains("is in the working tree"), "{refusal}");
    }
}

#[test]
fn a_commits_arm_may_not_run_what_the_working_tree_has_built() {
    let cases =
        [("sh dist/agent", 1), ("sh ~/repo/dist/agent", 2), ("cat ~/repo/agent*.sh | sh", 2)];
    for (script, code) in cases {
        let home = Home::new();
        let text = Plan { more: "gate = 'strict'", ..plan("", script) }.text();
        let setup = "setup = 'mkdir -p dist; cp agent.sh dist/agent'\n[evaluator]";
        home.write("repo/plan.toml", text.replace("[evaluator]", setup));
        home.write("repo/.gitignore", "dist");
        home.write("repo/agent.sh", uses(1000));
        home.shell(&format!("cd repo; git init -q; git add .; {COMMIT}"));
        home.write("repo/agent.sh", uses(9000));
        home.exits(code, "study run repo/plan.toml --against HEAD --check");
    }
}

//! Git revisions, and the worktrees in which arms run them.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

/// In a hook, these would make any git command act on the commit that is being made.
pub fn leave_hook(command: &mut Command) -> &mut Command {
    ["GIT_DIR", "GIT_INDEX_FILE", "GIT_PREFIX", "GIT_WORK_TREE"]
        .into_iter()
        .fold(command, Command::env_remove)
}

fn git(folder: &Path, arguments: &[impl AsRef<OsStr>]) -> Result<String> {
    let output = leave_hook(&mut Command::new("git"))
        .current_dir(folder)
        .args(arguments)
        .output()
        .context("cannot run git")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).trim().into())
}

pub fn commit(folder: &Path, revision: &str) -> Result<String> {
    let commit = format!("{revision}^{{commit}}");
    git(folder, &["rev-parse", "--verify", "--end-of-options", &commit]).with_context(|| {
        format!(
            "`{revision}` is no commit of a repository around {}; a shallow clone must \
            fetch it",
            folder.display()
        )
    })
}

pub fn tracks(folder: &Path, name: &str) -> bool {
    git(folder, &["ls-files", "--error-unmatch", "--", name]).is_ok()
}

/// The paths that git tracks in and below a folder, even if an ignore rule matches them.
pub fn tracked_paths(folder: &Path) -> Vec<PathBuf> {
    let names = git(folder, &["ls-files", "-z", "--recurse-submodules"]).unwrap_or_default();
    names.split_terminator('\0').map(|name| folder.join(name)).collect()
}

/// The ignored ones too. A folder that has no tracked file stands for all that is in it.
pub fn untracked_paths(folder: &Path) -> Vec<PathBuf> {
    let names = git(folder, &["ls-files", "-z", "--others", "--directory"]).unwrap_or_default();
    names.split_terminator('\0').map(|name| folder.join(name)).collect()
}

pub fn file_at(folder: &Path, commit: &str, name: &str) -> Option<String> {
    git(folder, &["cat-file", "blob", &format!("{commit}:./{name}")]).ok()
}

fn is_clean(folder: &Path) -> bool {
    git(folder, &["--no-optional-locks", "status", "--porcelain"])
        .is_ok_and(|changes| changes.is_empty())
}

/// Whether the tracked files are just those of the commit. An untracked one may be this run's own
/// log.
pub fn tracks_only(folder: &Path, commit: &str) -> bool {
    git(folder, &["--no-optional-locks", "diff", "--quiet", "--no-relative", commit, "--"]).is_ok()
}

/// `None` outside a repository.
pub fn describe_working_tree(folder: &Path) -> Option<String> {
    let head = git(folder, &["rev-parse", "--short=12", "HEAD"]).ok()?;
    Some(format!(
        "commit {head}{}",
        if is_clean(folder) { "" } else { " with uncommitted changes" }
    ))
}

/// Checks `commit` out at `path`, unless an interrupted run left it there. Returns the place of
/// `folder` in it.
pub fn open_worktree(folder: &Path, commit: &str, path: &Path) -> Result<PathBuf> {
    let is_there = path.join(".git").exists()
        && git(path, &["rev-parse", "HEAD"]).is_ok_and(|head| head == commit);
    if !is_there {
        close_worktree(folder, path);
        let arguments = ["worktree", "add", "--force", "--detach"].map(OsStr::new);
        git(folder, &[&arguments[..], &[path.as_os_str(), OsStr::new(commit)]].concat())
            .with_context(|| format!("cannot check out {commit}"))?;
    }
    if path.join(".gitmodules").exists() {
        git(path, &["submodule", "update", "--init", "--recursive"])
            .with_context(|| format!("cannot check out the submodules of {commit}"))?;
    }
    let within = git(folder, &["rev-parse", "--show-prefix"])?;
    ensure!(
        path.join(&within).is_dir(),
        "commit {commit} has no folder {within}, in which its command would run"
    );
    Ok(path.join(within))
}

/// Whatever is left only takes up room, so a failure is no error.
pub fn close_worktree(folder: &Path, path: &Path) {
    let _ = git(
        folder,
        &[OsStr::new("worktree"), OsStr::new("remove"), OsStr::new("--force"), path.as_os_str()],
    );
    let _ = std::fs::remove_dir_all(path);
}

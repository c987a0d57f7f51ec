"""Claude Code's settings and scenarios."""

from __future__ import annotations

import json
import subprocess

from calls import ToolCall
from provider import HelperCall
from stage import API_KEY, PROMPT, Stage

# Neither has a line of its own in the session log, but the log's `cost-state` sums include both.
HELPER_CALLS = [
    HelperCall("search", "Perform a web search for the query", "Tides follow the moon.", is_in_log=True),
    HelperCall("title", "Write the title in", json.dumps({"title": "Tide notes"}), is_in_log=True),
]
SEARCH = ToolCall("WebSearch", {"query": "high tide"})


def configure(stage: Stage) -> None:
    stage.env |= {"ANTHROPIC_BASE_URL": stage.provider.origin, "ANTHROPIC_API_KEY": API_KEY}
    state = {
        "hasCompletedOnboarding": True,
        "customApiKeyResponses": {"approved": [API_KEY[-20:]], "rejected": []},
        "projects": {str(stage.project): {"hasTrustDialogAccepted": True}},
    }
    stage.write_setting(".claude.json", json.dumps(state))
    stage.write_setting(".claude/settings.json", json.dumps({"permissions": {"allow": ["Read", "WebSearch"]}}))


def headless(stage: Stage) -> None:
    stage.run("first", ["-p", PROMPT, "--output-format", "json"], _tool_calls(stage))


def streamed(stage: Stage) -> None:
    stage.run("first", ["-p", PROMPT, "--output-format", "stream-json", "--verbose"], _tool_calls(stage))


def resumed(stage: Stage) -> None:
    ask = ["-p", PROMPT, "--output-format", "json"]
    session = json.loads(stage.run("first", ask, _tool_calls(stage)))["session_id"]
    stage.run("resume", [*ask, "--resume", session], [SEARCH])
    stage.run("fork", [*ask, "--resume", session, "--fork-session"], [SEARCH])
    # The original moves on after the fork, so that neither file's sums contain the other's.
    stage.run("after-fork", [*ask, "--resume", session], [SEARCH])


def interactive(stage: Stage) -> None:
    with stage.terminal([], ready="❯", leave="/exit") as terminal:
        stage.ask(terminal, "first", _tool_calls(stage))
        terminal.submit("/clear")
        terminal.wait_until(lambda: len(list(stage.home.glob(".claude/projects/*/*.jsonl"))) == 2, "a second log")
        stage.ask(terminal, "clear", [SEARCH])


def interactive_resumed(stage: Stage) -> None:
    session = "5e551011-0000-4000-8000-000000000001"
    steps = {
        "first": ["--session-id", session],
        "resume": ["--resume", session],
        "fork": ["--resume", session, "--fork-session"],
    }
    for step, arguments in steps.items():
        with stage.terminal(arguments, ready="❯", leave="/exit") as terminal:
            stage.ask(terminal, step, _tool_calls(stage))


def with_status_line(stage: Stage) -> None:
    def status_line(*flags: str) -> str:
        command = ["turnscope", "statusline", *flags]
        return subprocess.check_output(command, env=stage.env, stdin=subprocess.DEVNULL, text=True)

    status_line("--install", "--write")
    with stage.terminal([], ready="❯", leave="/exit") as terminal:
        stage.ask(terminal, "first", [ToolCall("Read", {"file_path": str(stage.notes)})])
        # A reply is drawn before it is logged.
        terminal.wait_until(lambda: json.loads(status_line("--json"))["today"]["model_calls"] >= 2, "both calls")
        terminal.wait_for(status_line("--format", "run {run} · today {today} · context {context} · next"))


def _tool_calls(stage: Stage) -> list[ToolCall]:
    return [ToolCall("Read", {"file_path": str(stage.notes)}), SEARCH]

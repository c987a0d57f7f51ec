"""Holds `usage` and `record` to what a stand-in provider billed the real coding agents.

    pytest e2e/agents                          # The versions pinned in install.py.
    AGENT_VERSIONS=latest pytest e2e/agents    # The newest versions.

It needs Linux with user namespaces, Node.js 20 and npm. Each scenario leaves a folder under pytest's temporary one,
with the agent's home, its output, its requests and the stand-in's ledger.
"""

import functools
import json
import sys

import pytest
from harness import BINARY, report
from install import install
from play import play

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the agents are confined with Linux namespaces")

COUNTS = ["input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens"]
SCENARIOS = [
    ("claude_code", "headless"),
    ("claude_code", "resumed"),
    ("claude_code", "interactive"),
    ("claude_code", "interactive_resumed"),
    ("codex", "headless"),
    ("codex", "resumed"),
    ("codex", "interactive"),
    ("gemini_cli", "headless"),
    ("gemini_cli", "interactive"),
    ("opencode_1", "headless"),
    ("opencode_1", "interactive"),
    ("opencode_2", "headless"),
    ("opencode_2", "resumed"),
    ("opencode_2", "interactive"),
]
EXPORTING_SCENARIOS = [
    ("claude_code", "headless"),
    ("claude_code", "interactive"),
    ("codex", "headless"),
    ("codex", "interactive"),
    ("gemini_cli", "headless"),
    ("gemini_cli", "interactive"),
]


@pytest.fixture(scope="module")
def program():
    return functools.cache(install)


@pytest.fixture(scope="module")
def played(program, tmp_path_factory):
    """Gives the folder that a scenario left, and plays each one only once."""

    @functools.cache
    def folder_of(agent, scenario):
        folder = tmp_path_factory.mktemp(agent)
        play(agent, scenario, folder, [program(agent)])
        return folder

    return folder_of


def ledger(folder):
    return json.loads((folder / "ledger.json").read_text())


def billed(calls):
    return {count: sum(call[count] for call in calls) for count in COUNTS}


def counted(usage):
    return {count: usage["totals"]["usage"][count]["known"] for count in COUNTS}


def usage_of_home(folder):
    return report("usage", env={"HOME": str(folder / "home")})


@pytest.mark.parametrize(("agent", "scenario"), SCENARIOS)
def test_usage_finds_every_billed_call_that_the_logs_show(played, agent, scenario):
    folder = played(agent, scenario)
    assert counted(usage_of_home(folder)) == billed([call for call in ledger(folder) if call["is_in_log"]])


@pytest.mark.parametrize("agent", sorted({agent for agent, _ in SCENARIOS}))
def test_default_models_have_a_list_price(played, agent):
    cost = usage_of_home(played(agent, "interactive"))["totals"]["cost"]
    # OpenCode 2 does not record the model of the call that names a session.
    assert [gap for gap in cost["gaps"] if gap["cause"] == "unpriced_model" and gap["model"]] == []
    assert cost["at_least"] > 0


def test_the_installed_status_line_shows_inside_claude_code(program, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(BINARY.parent), prepend=":")
    play("claude_code", "with_status_line", tmp_path, [program("claude_code")])
    assert b"today" in (tmp_path / "terminal.txt").read_bytes()


def test_cost_with_search_fees_is_what_claude_code_itself_reckons(played):
    folder = played("claude_code", "headless")
    assert any(call["web_searches"] for call in ledger(folder))
    reckoned = json.loads((folder / "first.stdout").read_text())["total_cost_usd"]
    assert usage_of_home(folder)["totals"]["cost"]["at_least"] == pytest.approx(reckoned)


@pytest.mark.parametrize(
    ("agent", "scenario"), [("claude_code", "headless"), ("claude_code", "streamed"), ("codex", "headless")]
)
def test_usage_of_saved_output_is_what_was_billed(played, agent, scenario):
    folder = played(agent, scenario)
    assert counted(report("usage", folder / "first.stdout")) == billed(ledger(folder))


@pytest.mark.parametrize(("agent", "scenario"), EXPORTING_SCENARIOS)
def test_record_switches_telemetry_on_and_captures_every_billed_call(program, tmp_path_factory, agent, scenario):
    folder = tmp_path_factory.mktemp(agent)
    export = folder / "export.jsonl"
    play(agent, scenario, folder, [BINARY, "record", "--output", export, "--", program(agent)])
    assert export.exists(), "the agent exported nothing"
    assert counted(report("usage", export)) == billed(ledger(folder))


def test_record_switches_telemetry_on_for_a_codex_that_a_script_starts(program, tmp_path):
    export = tmp_path / "export.jsonl"
    with_codex = ["sh", "-c", 'PATH="$0:$PATH" exec "$@"', program("codex").parent]
    script = ["sh", "-c", 'codex "$@"', "script"]
    play("codex", "headless", tmp_path, [*with_codex, BINARY, "record", "--output", export, "--", *script])
    assert counted(report("usage", export)) == billed(ledger(tmp_path))


@pytest.mark.parametrize("agent", ["opencode_1", "opencode_2"])
@pytest.mark.parametrize("scenario", ["headless", "interactive"])
def test_record_bills_opencode_from_its_log(program, tmp_path, agent, scenario):
    bill = tmp_path / "bill.txt"
    saving_the_bill = ["sh", "-c", 'exec "$@" 2>>"$0"', bill]
    play(agent, scenario, tmp_path, [*saving_the_bill, BINARY, "record", "--rates", "none", "--", program(agent)])
    due = billed([call for call in ledger(tmp_path) if call["is_in_log"]])
    assert f"input {due['input_tokens']:,} tokens, output {due['output_tokens']:,}" in bill.read_text()

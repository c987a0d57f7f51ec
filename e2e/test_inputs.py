"""Inputs past the limits, and secrets in every kind of input."""

import gzip
import json
import re
import resource
import shutil
import sqlite3

import pytest
from harness import SHARED, claude_call, needs_shared, report, turnscope

SECRET = "hunter2"
MEBIBYTE = gzip.compress(b"x" * 2**20)


def capped(*arguments, code):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))

    done = turnscope(*arguments, code=code, preexec_fn=cap)
    return done.stdout + done.stderr


@pytest.mark.parametrize(
    "opening", ['{"resourceSpans": [{"x": "', '{"version": 1, "turns": [{"id": "', "task,outcome\n"]
)
def test_an_endless_record_is_refused_within_a_gibibyte(opening, tmp_path):
    (tmp_path / "bomb.gz").write_bytes(gzip.compress(opening.encode()) + MEBIBYTE * 8000)
    command = ["study", "import", "--objective", "turns"] if "task" in opening else ["analyze"]
    assert "256 MiB" in capped(*command, tmp_path / "bomb.gz", code=2)


def test_the_calls_before_an_endless_line_still_count(tmp_path):
    (tmp_path / "s.jsonl.gz").write_bytes(gzip.compress(claude_call(1).encode()) + MEBIBYTE * 8000)
    printed = capped("usage", tmp_path / "s.jsonl.gz", code=0)
    assert "1 model call" in printed and "at least" in printed and "256 MiB" in printed


def test_endless_small_lines_are_refused(tmp_path):
    lines = gzip.compress((b" " * 2**20 + b"\n") * 16)
    (tmp_path / "s.jsonl.gz").write_bytes(gzip.compress(claude_call(1).encode()) + lines * 400)
    assert "expands" in capped("usage", tmp_path / "s.jsonl.gz", code=0)


def test_endless_nesting_is_refused(tmp_path):
    span = '{"resourceSpans": [{"scopeSpans": [{"spans": [{"attributes": [{"key": "k", "value": '
    (tmp_path / "deep.json").write_text(span + '{"arrayValue": {"values": [' * 10**6)
    assert "recursion limit" in capped("usage", tmp_path / "deep.json", code=2)


def test_a_line_of_100_megabytes_loses_no_call(tmp_path):
    (tmp_path / "s.jsonl").write_text(claude_call(1, note="x" * 10**8) + claude_call(2))
    assert report("report", tmp_path / "s.jsonl")["accounting"]["usage"]["output_tokens"]["total"] == 20


def planted(text):
    """Puts the secret into all prose and all paths. Labels, such as a model's name, have neither shape."""

    def plant(string):
        is_name = re.fullmatch(r'"((chat|invoke_agent|execute_tool) \S+|[\w.-]+/[\w.:/-]+)"', string.group())
        return string.group() if is_name else re.sub(r"(?<=[a-z]{2})([ /])(?=[a-z])", rf"\1{SECRET}\1", string.group())

    return re.sub(r'"(?:[^"\\]|\\.)*"', plant, text)


@needs_shared
def test_no_secret_leaves_from_any_sample(tmp_path):
    carriers = 0
    for number, truth in enumerate(sorted(SHARED.glob("samples/*/*/truth.json"))):
        folder = shutil.copytree(truth.parent, tmp_path / str(number), copy_function=shutil.copyfile)
        for file in folder.rglob("*.json*"):
            file.write_text(planted(file.read_text()))
        for file in folder.rglob("*.db"):
            with sqlite3.connect(file) as database:
                database.create_function("planted", 1, planted)
                database.execute("UPDATE part SET data = planted(data)")
            database.close()
        carriers += any(SECRET.encode() in file.read_bytes() for file in folder.rglob("*.*") if file.is_file())
        for command in (["normalize", "--to", "events", "--tools"], ["report", "--redact", "--json"]):
            assert SECRET not in turnscope(*command, folder, "--all", code=None).stdout, (truth, command)
        turnscope("sync", folder, "--ledger", tmp_path / "ledger.db")
    assert carriers > 30
    for row in sqlite3.connect(tmp_path / "ledger.db").execute(
        "SELECT provider, model, service_tier, run, agent FROM calls"
    ):
        assert SECRET not in json.dumps(row)

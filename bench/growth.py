"""Every command, route, MCP tool and page, on one input and on one of ten times its size."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import shapes
import timing
from timing import Timing


@dataclass
class Case:
    name: str
    time: Callable[[], Timing | None]


def command(name: str, arguments: str = "input", fresh: str = "") -> Case:
    return Case(f"`{name}`", lambda: timing.command(timing.ours(f"{name} {arguments}"), fresh))


def page(name: str, arguments: str = "input") -> list[Case]:
    return [
        command(f"{name} -o page.html", arguments),
        Case("That page in Chromium", lambda: timing.browser("page.html")),
    ]


def viewer(path: str) -> Case:
    return Case(f"`view`, `GET {path}`", lambda: timing.route("view input --no-open", path))


def local_tool(name: str) -> Case:
    return Case(f"`{name}`", lambda: timing.tool("mcp input", name))


def operation(route: str, tool: str) -> list[Case]:
    def post(path: str) -> Case:
        return Case(f"`POST {path}`", lambda: timing.route("serve", path, "input"))

    return [
        post(f"/api/v1/{route}"),
        post(f"/workbench/{route}"),
        Case(f"`{tool}`", lambda: timing.tool("mcp", tool, "input")),
    ]


USAGE, REPORT, SYNC = command("usage"), command("report"), command("sync", "input --ledger l.db", fresh="l.db")
TABLE = "input --baseline a --candidate b --objective cost --currency USD -o study.json"
HARNESS = "input input --objective input_tokens -o study.json"
IDS = "--task-id t --trial-id 1 --evaluator-id e"
SHAPES: list[tuple[int, str, Callable[[Path, int], None], list[Case]]] = [
    (50, "MB in one run", shapes.wordy_run, [USAGE, REPORT]),
    (10_000, "calls in one run", shapes.long_run, [
        REPORT, *page("report"), viewer("/run?id=long"), local_tool("turnscope_report_run"), command("usage --by tool"),
        command("advise"), local_tool("turnscope_advise"), command("diff", "input input"),
        command("normalize"), command("analyze"), command("account", "input -o report.json"),
        command("measure", f"report.json {IDS}"),
    ]),
    (10_000, "tiny files", shapes.tiny_files, [
        USAGE, REPORT, *page("usage"), viewer("/"), local_tool("turnscope_report_usage"), command("runs"),
        local_tool("turnscope_runs"), command("advise"), SYNC, command("usage --ledger", "l.db"),
        command("advise --ledger", "l.db"),
    ]),
    (1000, "nested subagents", shapes.nested_subagents, [USAGE, REPORT, SYNC]),
    (10_000, "tools in one call", shapes.wide_call, [REPORT]),
    (100_000, "spans in one trace", shapes.one_trace, [USAGE, REPORT]),
    (10_000, "spans in one chain", shapes.deep_trace, [USAGE, REPORT]),
    (200, "exports with messages", shapes.real_exports, [
        USAGE, command("record", f"-o run.jsonl -- {sys.executable} {Path(__file__).parent / 'exporter.py'} input"),
    ]),
    (10_000, "OpenCode replies", shapes.opencode_database, [USAGE]),
    (2000, "Inspect samples", shapes.inspect_archive, [USAGE, command("study import", HARNESS)]),
    (1000, "Harbor trials", shapes.harbor_job, [USAGE, command("study import", HARNESS)]),
    (10_000, "rows of trials", shapes.trial_table, [
        command("study import", TABLE), command("study compare", "study.json"), *page("study compare", "study.json"),
    ]),
    (5000, "pairs", shapes.request("within-budget"), [command("compare"), *page("compare")]),
    (1000, "declared trials", shapes.trial_flags, [
        Case("`study init`", lambda: timing.command(timing.ours(f"study init s {Path('input').read_text()}"), "s")),
        command("study record", "s --config baseline --status timeout --task-id t --trial-id 1 --replace"),
    ]),
    (20, "trials to run", shapes.plan, [command("study run", "input", fresh="input-results")]),
    (100, "turns", shapes.request("trace"), operation("analyze", "turnscope_analyze_recorded_run")),
    (500, "events", shapes.request("events"), operation("accounting", "turnscope_account_recorded_usage")),
    (100, "pairs", shapes.request("within-budget"), operation("compare", "turnscope_compare_recorded_runs")),
    (100, "tasks", shapes.request("study"), operation("studies/compare", "turnscope_compare_recorded_study")),
]  # fmt: skip

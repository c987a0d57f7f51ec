"""Times the binary on generated inputs, and prints the tables of docs/benchmarks.md. It needs Linux and GNU time."""

from __future__ import annotations

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from urllib.request import urlopen

import status_line
from growth import SHAPES
from timing import ROOT, Timing, command, once, origin_of, ours, running


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))


def agent_logs(flags: argparse.Namespace) -> None:
    generator = [sys.executable, str(ROOT / "bench/make_agent_logs.py"), "home", "--seed", flags.seed]
    subprocess.run([*generator, "--megabytes", flags.megabytes], check=True, capture_output=True)
    cases = {line: (ours(line), "") for line in ("usage", "usage --by tool", "report", "runs", "advise")}
    cases["diff"] = ours("diff 2026-04 2026-05"), ""
    cases["sync, the first"] = ours("sync --ledger l.db"), "l.db"
    cases["sync, nothing new"] = ours("sync --ledger l.db"), ""
    cases["usage --ledger"] = ours("usage --ledger l.db"), ""
    if flags.ccusage:
        cases["ccusage daily"] = [flags.ccusage, "daily", "--offline", "--json"], ""
    # The commands take turns, so that a busy moment on the machine does not fall on one of them.
    rounds = [{name: once(*case) for name, case in cases.items()} for _ in range(9)]
    base = "ccusage daily" if flags.ccusage else "usage"
    heading(f"On {flags.megabytes} MB of logs", "Wall", "CPU", "Peak memory", "Wall ratio", "CPU ratio")
    for name in cases:
        timing = sorted(times[name] for times in rounds)[4]
        wall = median(times[name].wall / times[base].wall for times in rounds)
        cpu = median(times[name].cpu / times[base].cpu for times in rounds)
        figures = f"{timing.wall:.3f} s", f"{timing.cpu:.2f} s", f"{timing.mebibytes} MiB"
        row(f"`{name}`", *figures, f"{wall:.2f}", f"{cpu:.2f}")


def status(flags: argparse.Namespace) -> None:
    heading("The live session", "Old files", "The first time", "After a call", "CPU", "Peak memory", "Wall ratio")
    for megabytes, old_files in ((2, 0), (20, 0), (200, 0), (2, 20_000)):
        status_line.measure(megabytes, old_files, flags.ccusage, row)


def duration(timing: Timing) -> str:
    return f"{timing.wall * 1000:.1f} ms" if timing.wall < 0.01 else f"{timing.wall * 1000:,.0f} ms"


def growth(flags: argparse.Namespace) -> None:
    heading("Input", "What is timed", "Time", "At ten times the size", "Growth", "Peak memory there")
    for size, unit, make, cases in (shape for shape in SHAPES if flags.only in shape[1]):
        results = []
        for scale in (1, 10):
            subprocess.run(["rm", "-rf", "input"], check=True)
            make(Path("input"), size * scale)
            results.append([case.time() for case in cases])
        for case, small, large in zip(cases, *results):
            if small and large:
                figures = duration(small), duration(large), f"{large.wall / small.wall:.0f}×"
                label = f"{size:,} {unit}" if case is cases[0] else ""
                row(label, case.name, *figures, f"{large.mebibytes} MiB" if large.mebibytes else "")


def service(flags: argparse.Namespace) -> None:
    example = json.loads((ROOT / "examples/service/trace.json").read_text())
    turns = [{"id": str(n), "input_tokens": 900 * n, "output_tokens": 90, "cached_input_tokens": 0} for n in (1, 2, 3)]
    loads = [
        ("`/healthz`", None, "10"),
        ("`analyze`, the example with its blocks", example, "10"),
        ("`analyze`, three plain turns", {"version": 1, "turns": turns}, "5"),
        ("The same", {"version": 1, "turns": turns}, flags.seconds),
    ]
    heading("Route, with 64 connections", "Requests a second", "Errors", "Memory afterwards")
    with running("serve --listen 127.0.0.1:0") as server:
        origin = origin_of(server)
        for name, body, seconds in loads:
            post = 'wrk.method="POST" wrk.headers["Content-Type"]="application/json"'
            Path("post.lua").write_text(f"{post} wrk.body=[==[{json.dumps(body)}]==]")
            target = ["-s", "post.lua", f"{origin}/api/v1/analyze"] if body else [f"{origin}/healthz"]
            load = subprocess.check_output(["wrk", "-t1", "-c64", f"-d{seconds}", *target], text=True)
            rate = float(re.findall(r"Requests/sec: +(\S+)", load)[0])
            memory = int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(server.pid)])) // 1024
            errors = "; ".join(re.findall(r"(?:Socket errors|Non-2xx).*", load)) or "none"
            row(f"{name}, for {seconds} s", f"{rate:,.0f}", errors, f"{memory} MiB")


def fleet(flags: argparse.Namespace) -> None:
    """Ten million calls in one month, written straight into a new database as the sums that a sync stores.

    Fifty users make 100,000 runs of an hour. Each has 100 calls, which fall into ten sums.
    """
    database = f"turnscope_bench_{os.getpid()}"
    ledger = f"{flags.clickhouse}/{database}"
    subprocess.run(ours(f"sync --init --ledger {ledger}"), env={}, check=True, capture_output=True)
    start = "1788220800000 + intDiv(number, 10) * 25800 + number % 10 * 360000"
    sums = {
        "topic": "intDiv(number, 10)",
        "position": "number % 10",
        "version": "1",
        "kind": "'calls'",
        "class": "intDiv(number, 10) % 150",
        "first_ms": start,
        "last_ms": start,
        "run": "toString(intDiv(number, 10))",
        "user_label": "toString(intDiv(number, 10) % 50)",
        "provider": "'anthropic'",
        "model": "['claude-sonnet-4-5', 'claude-opus-4-6', 'claude-haiku-4-5'][intDiv(number, 10) % 3 + 1]",
        "has_known_prompts": "1",
        "least_prompt": "9000",
        "most_prompt": "30000",
        "model_calls": "10",
        "input_tokens": "90000 + number % 200000",
        "output_tokens": "number % 9000",
        "cache_read_tokens": "80000",
        "cache_write_tokens": "0",
    }

    def fill(table: str, values: dict[str, str], rows: int) -> None:
        select = f"SELECT {', '.join(values.values())} FROM system.numbers LIMIT {rows}"
        urlopen(flags.clickhouse, f"INSERT INTO {database}.{table} ({', '.join(values)}) {select}".encode()).close()

    try:
        fill("sum_facts", sums, 1_000_000)
        fill("generations", {"topic": "number", "version": "1"}, 100_000)
        heading("10 million calls on ClickHouse", "Wall", "Client memory")
        for keys in ("day", "user,model"):
            timing = command(ours(f"usage --by {keys} --since 2026-09-01 --until 2026-09-30 --ledger {ledger}"))
            row(f"`usage --by {keys}`", f"{timing.wall:.2f} s", f"{timing.mebibytes} MiB")
    finally:
        urlopen(flags.clickhouse, f"DROP DATABASE {database}".encode()).close()


def main() -> None:
    tables = {table.__name__: table for table in (agent_logs, status, growth, service, fleet)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"some of {', '.join(tables)} (default: all)")
    parser.add_argument("--megabytes", default="1000")
    parser.add_argument("--seed", default="1")
    parser.add_argument(
        "--only", default="", metavar="TEXT", help="in the growth table, the inputs with this in their name"
    )
    parser.add_argument("--seconds", default="60", help="how long wrk runs")
    parser.add_argument("--ccusage", type=os.path.abspath, help="its binary, to take ratios against")
    parser.add_argument("--clickhouse", metavar="URL", help="a server on which to make and drop a database")
    flags = parser.parse_args()
    lacking = {"service": not shutil.which("wrk"), "fleet": not flags.clickhouse}
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name in flags.tables or [name for name in tables if not lacking.get(name)]:
            tables[name](flags)


if __name__ == "__main__":
    main()

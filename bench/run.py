"""Times the binary on generated inputs, and prints the tables of docs/benchmarks.md. It needs Linux."""

from __future__ import annotations

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.request import urlopen

import shapes

ROOT = Path(__file__).resolve().parent.parent
BINARY = os.environ.get("TURNSCOPE_BIN", str(ROOT / "target/release/turnscope"))
IMPORT = "study import input --baseline a --candidate b --objective cost --currency USD -o study.json"
SHAPES: list[tuple[str, Callable[[Path, int], None], int, list[str]]] = [
    ("MB in one run", shapes.wordy_run, 50, ["usage input", "report input"]),
    (
        "calls in one run",
        shapes.long_run,
        10_000,
        ["report input", "report input -o page.html", "account input", "analyze input", "normalize input"],
    ),
    ("tiny files", shapes.tiny_files, 10_000, ["usage input", "report input", "usage input -o page.html"]),
    ("nested subagents", shapes.nested_subagents, 1000, ["usage input", "report input"]),
    ("spans in one trace", shapes.one_trace, 100_000, ["usage input", "report input"]),
    ("copies of a real export", shapes.real_exports, 200, ["usage input"]),
    ("spans in one chain", shapes.deep_trace, 10_000, ["usage input", "report input"]),
    (
        "trials",
        shapes.trial_table,
        10_000,
        [IMPORT, "study compare study.json", "study compare study.json -o page.html"],
    ),
]


@dataclass(order=True)
class Timing:
    wall: float
    cpu: float
    mebibytes: int


def timed(command: list[str], before: Callable[[], object] = lambda: None) -> Timing:
    """The median of three runs, with the folder `home` as the home folder."""
    timings = []
    for _ in range(3):
        before()
        env, start = {"HOME": os.path.abspath("home"), "TURNSCOPE_RATES": "list"}, time.perf_counter()
        process = subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, used = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{' '.join(command)} failed")
        timings.append(Timing(time.perf_counter() - start, used.ru_utime + used.ru_stime, used.ru_maxrss // 1024))
    return sorted(timings)[1]


def ours(line: str) -> list[str]:
    return [BINARY, *line.split()]


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def heading(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))


def agent_logs(flags: argparse.Namespace) -> None:
    generator = [sys.executable, str(ROOT / "bench/make_agent_logs.py"), "home", "--seed", flags.seed]
    subprocess.run([*generator, "--megabytes", flags.megabytes], check=True, capture_output=True)
    timings = {line: timed(ours(line)) for line in ("usage", "usage --by tool", "report")}
    timings["sync, the first"] = timed(ours("sync --ledger l.db"), lambda: Path("l.db").unlink(missing_ok=True))
    timings["sync, nothing new"] = timed(ours("sync --ledger l.db"))
    timings["usage --ledger"] = timed(ours("usage --ledger l.db"))
    if flags.ccusage:
        timings["ccusage daily"] = timed([flags.ccusage, "daily", "--offline", "--json"])
    base = timings.get("ccusage daily", timings["usage"])
    heading(f"On {flags.megabytes} MB of logs", "Wall", "CPU", "Peak memory", "Wall ratio", "CPU ratio")
    for name, timing in timings.items():
        ratios = f"{timing.wall / base.wall:.2f}", f"{timing.cpu / base.cpu:.2f}"
        row(f"`{name}`", f"{timing.wall:.3f} s", f"{timing.cpu:.2f} s", f"{timing.mebibytes} MiB", *ratios)


def growth(_: argparse.Namespace) -> None:
    heading("Input", "Command", "Wall", "At ten times the size", "Growth", "MB a CPU second", "Peak memory")
    for unit, make, size, lines in SHAPES:
        results = []
        for scale in (1, 10):
            subprocess.run(["rm", "-rf", "input"], check=True)
            make(Path("input"), size * scale)
            results.append([timed(ours(line)) for line in lines])
        megabytes = sum(file.stat().st_size for file in [Path("input"), *Path("input").rglob("*.jsonl")]) / 1e6
        for line, small, large in zip(lines, *results):
            name = re.sub(r" (input --.*|input|study.json)", "", line)
            figures = f"{small.wall:.3f} s", f"{large.wall:.2f} s", f"{large.wall / small.wall:.0f}×"
            row(f"{size:,} {unit}", f"`{name}`", *figures, round(megabytes / large.cpu), f"{large.mebibytes} MiB")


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
    with subprocess.Popen(ours("serve --listen 127.0.0.1:0"), env={}, stderr=subprocess.PIPE, text=True) as server:
        assert server.stderr
        origin = server.stderr.readline().split()[-1]
        urlopen(f"{origin}/healthz").close()
        for name, body, seconds in loads:
            post = 'wrk.method="POST" wrk.headers["Content-Type"]="application/json"'
            Path("post.lua").write_text(f"{post} wrk.body=[==[{json.dumps(body)}]==]")
            target = ["-s", "post.lua", f"{origin}/api/v1/analyze"] if body else [f"{origin}/healthz"]
            load = subprocess.check_output(["wrk", "-t1", "-c64", f"-d{seconds}", *target], text=True)
            rate = float(re.findall(r"Requests/sec: +(\S+)", load)[0])
            memory = int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(server.pid)])) // 1024
            errors = "; ".join(re.findall(r"(?:Socket errors|Non-2xx).*", load)) or "none"
            row(f"{name}, for {seconds} s", f"{rate:,.0f}", errors, f"{memory} MiB")
        server.terminate()


def fleet(flags: argparse.Namespace) -> None:
    """Ten million calls in one month, written straight into a new database."""
    database = f"turnscope_bench_{os.getpid()}"
    ledger = f"{flags.clickhouse}/{database}"
    subprocess.run(ours(f"sync --init --ledger {ledger}"), env={}, check=True, capture_output=True)
    values = {
        "id": "intDiv(intHash64(number), 2)",
        "at_ms": "1788220800000 + number * 259",
        "model_calls": "1",
        "input_tokens": "9000 + number % 250000",
        "output_tokens": "number % 900",
        "cache_read_tokens": "8000",
        "provider": "'anthropic'",
        "model": "['claude-sonnet-4-5', 'claude-opus-4-6', 'claude-haiku-4-5'][number % 3 + 1]",
        "run": "toString(intDiv(number, 100))",
        "user_label": "toString(intDiv(number, 100) % 50)",
    }
    select = f"SELECT {', '.join(values.values())} FROM system.numbers LIMIT 10000000"
    try:
        urlopen(flags.clickhouse, f"INSERT INTO {database}.calls ({', '.join(values)}) {select}".encode()).close()
        heading("10 million calls on ClickHouse", "Wall", "Client memory")
        for keys in ("day", "user,model"):
            timing = timed(ours(f"usage --by {keys} --since 2026-09-01 --until 2026-09-30 --ledger {ledger}"))
            row(f"`usage --by {keys}`", f"{timing.wall:.2f} s", f"{timing.mebibytes} MiB")
    finally:
        urlopen(flags.clickhouse, f"DROP DATABASE {database}".encode()).close()


def main() -> None:
    tables = {table.__name__: table for table in (agent_logs, growth, service, fleet)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=f"some of {', '.join(tables)} (default: all)")
    parser.add_argument("--megabytes", default="1000")
    parser.add_argument("--seed", default="1")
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

"""Times the status line after one more call has been appended to its session."""

from __future__ import annotations

import json
import os
import subprocess
import time
from collections.abc import Callable
from datetime import datetime, timezone
from pathlib import Path
from statistics import median

import shapes
from timing import Timing, environment, ours

PROJECTS = Path("home/.claude/projects")
SESSION = PROJECTS / "live/long.jsonl"
ROUNDS = 15


def append_call(number: int) -> None:
    reply = json.loads(next(shapes.claude_lines("long", 1)))
    reply["timestamp"] = datetime.now(timezone.utc).isoformat()
    reply["message"]["id"] = f"appended-call-number-{number}"
    with SESSION.open("a") as log:
        print(json.dumps(reply), file=log)


def with_event(words: list[str]) -> Timing:
    """GNU time is too coarse for this, so it gives only the memory."""
    event = {
        "session_id": "long",
        "transcript_path": str(SESSION.resolve()),
        "cwd": "/",
        "model": {"id": "claude-sonnet-4-5", "display_name": "Sonnet"},
        "workspace": {"current_dir": "/", "project_dir": "/"},
    }
    Path("event.json").write_text(json.dumps(event))
    with Path("event.json").open() as stdin:
        start = time.perf_counter()
        timed = ["time", "-o", "used", "-f", "%M", *words]
        child = subprocess.Popen(timed, env=environment(), stdin=stdin, stdout=subprocess.DEVNULL)
        used = os.wait4(child.pid, 0)[2]
    wall = time.perf_counter() - start
    return Timing(wall, used.ru_utime + used.ru_stime, int(Path("used").read_text()) // 1024)


def measure(megabytes: int, old_files: int, ccusage: str | None, row: Callable[..., None]) -> None:
    subprocess.run(["rm", "-rf", "home"], check=True)
    SESSION.parent.mkdir(parents=True)
    shapes.wordy_run(SESSION, megabytes)
    shapes.tiny_files(PROJECTS, old_files)
    for path in PROJECTS.glob("[0-9]*/*"):
        os.utime(path, (1_780_000_000, 1_780_000_000))
    first = with_event(ours("statusline"))
    rounds = []
    for number in range(ROUNDS):
        append_call(number)
        own = with_event(ours("statusline"))
        rounds.append((own, with_event([ccusage, "statusline", "--offline"]) if ccusage else None))
    middle = sorted(own for own, _ in rounds)[ROUNDS // 2]
    ratios = [own.wall / peer.wall for own, peer in rounds if peer]
    times = (f"{seconds * 1000:,.1f} ms" for seconds in (first.wall, middle.wall, middle.cpu))
    ratio = f"{median(ratios):.3f}" if ratios else ""
    row(f"{megabytes} MB, {100 * megabytes:,} calls", f"{old_files:,}", *times, f"{middle.mebibytes} MiB", ratio)

#!/usr/bin/env python3
"""Record an agent's run as TurnScope events, and keep a study in a folder that the turnscope binary shares.

Keep turnscope.py beside this file. Prompts and tool arguments are hashed here and never stored, and only a command
that is given --server opens a connection.
"""

from __future__ import annotations

import argparse
import asyncio
import contextvars
import copy
import json
import sys
import threading
import time
from collections.abc import Iterable
from pathlib import Path
from types import TracebackType
from typing import Any

import turnscope
from turnscope import Json, TurnScopeError, fingerprint, identifier, read_object, write_json

STATUSES = ("completed", "failed", "cancelled", "timeout", "evaluator_error")
MOST_REGIONS = 128

STANDARD_TIERS = ("standard", "default", "auto", "on_demand")


def canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), ensure_ascii=False, default=plain)


def plain(value: Any) -> Any:
    """An SDK's object as JSON data."""
    return value.model_dump() if hasattr(value, "model_dump") else getattr(value, "__dict__", None) or repr(value)


def digest(value: Any) -> str:
    """Text and bytes are hashed as they are, and anything else as JSON with sorted keys."""
    content = value if isinstance(value, (str, bytes)) else canonical(value)
    return fingerprint(content.encode(errors="surrogatepass") if isinstance(content, str) else content)


def lookup(holder: Any, *paths: str) -> Any:
    """The first value found along one of the dotted paths, in objects or dictionaries."""
    for path in paths:
        value = holder
        for step in path.split("."):
            value = value.get(step) if isinstance(value, dict) else getattr(value, step, None)
        if value is not None:
            return value
    return None


def usage_of(response: Any) -> Json:
    """An OpenAI or Anthropic response's counts, with cache inside input. What it does not report stays None."""
    usage = lookup(response, "usage")
    total, own = lookup(usage, "prompt_tokens"), lookup(usage, "input_tokens")
    read, write = lookup(usage, "cache_read_input_tokens"), lookup(usage, "cache_creation_input_tokens")
    if total is None and own is not None:
        # Only Anthropic has these two beside input_tokens, and only its input_tokens leaves them out.
        total = own + (read or 0) + (write or 0)
    inputs = lookup(usage, "prompt_tokens_details", "input_tokens_details")
    outputs = lookup(usage, "completion_tokens_details", "output_tokens_details")
    counts = {
        "input_tokens": total,
        "output_tokens": lookup(usage, "completion_tokens", "output_tokens"),
        "cache_read_tokens": lookup(inputs, "cached_tokens") if read is None else read,
        "cache_write_tokens": lookup(inputs, "cache_write_tokens") if write is None else write,
        "reasoning_tokens": lookup(outputs, "reasoning_tokens", "thinking_tokens"),
    }
    lifetimes = {name: lookup(usage, f"cache_creation.ephemeral_{name}_input_tokens") for name in ("5m", "1h")}
    classes = [{"class": name, "tokens": tokens} for name, tokens in lifetimes.items() if tokens]
    if classes and sum(entry["tokens"] for entry in classes) == write:
        counts["cache_write_classes"] = classes
    return counts


class Event:
    """One step of a run. Use it once, in `with` or `async with`: that records its times and how it ended."""

    def __init__(
        self,
        recorder: Recorder,
        kind: str,
        details: Json,
        *,
        parent: Event | None = None,
        agent_id: str | None = None,
        depends_on: Iterable[Event] = (),
        retry_of: Event | None = None,
    ) -> None:
        self.recorder, self.parent = recorder, parent
        self.data: Json = {
            "kind": kind,
            "status": "unknown",
            "usage_ownership": "self" if kind == "model" else "none",
            "agent_id": agent_id,
            "depends_on": list(dict.fromkeys(event.id for event in depends_on)),
            "retry_of": retry_of.id if retry_of else None,
            **details,
        }

    @property
    def id(self) -> str:
        return str(self.data["id"])

    def update(self, **fields: Any) -> None:
        with self.recorder.lock:
            self.data.update(fields)

    def use_response(self, response: Any) -> None:
        """Takes the usage from an OpenAI or Anthropic response, or from a stream's final message or chunk."""
        self.update(usage=usage_of(response))
        # A tier has a price of its own, which goes by the model's name with the tier's after it.
        told = (lookup(response, path) for path in ("usage.speed", "usage.service_tier", "service_tier"))
        tier = next((tier for tier in told if isinstance(tier, str) and tier not in STANDARD_TIERS), None)
        if tier and "@" not in self.data.get("model", "@"):
            self.update(model=f"{self.data['model']}@{tier}")

    def use_counts(self, **counts: Any) -> None:
        """Takes usage by its names in the accounting schema. Input includes cache; output includes reasoning."""
        self.update(usage=counts)

    def fail(self) -> None:
        """Marks a step that failed without raising."""
        self.update(status="failed")

    def __enter__(self) -> Event:
        recorder = self.recorder
        self.outer = recorder.current.get()
        parent = self.parent or self.outer
        with recorder.lock:
            if "id" in self.data:
                raise TurnScopeError("an event runs once; a retry is a new event with retry_of")
            self.data.update(id=f"{self.data['kind']}-{len(recorder.events) + 1}", start_ms=recorder.now_ms())
            if parent:
                self.data.update(parent_id=parent.id, agent_id=self.data["agent_id"] or parent.data["agent_id"])
            recorder.events.append(self.data)
        recorder.current.set(self)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.recorder.current.set(self.outer)
        if kind is None:
            status = "failed" if self.data["status"] == "failed" else "completed"
        elif issubclass(kind, (asyncio.CancelledError, KeyboardInterrupt, GeneratorExit)):
            status = "cancelled"
        else:
            # The SDKs' own timeout errors don't derive from TimeoutError.
            status = "timeout" if any("timeout" in base.__name__.lower() for base in kind.__mro__) else "failed"
        with self.recorder.lock:
            self.data.update(status=status, end_ms=self.recorder.now_ms())

    async def __aenter__(self) -> Event:
        return self.__enter__()

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, traceback)


class Recorder:
    """Collects one run's events, from any number of threads and tasks.

    An event's parent is the one that encloses it. A task inherits that; a new thread does not, so pass `parent=`.
    Every kind of event also takes `agent_id`, `depends_on` and `retry_of`.
    """

    def __init__(self, scope_id: str, rate_catalog: Json | None = None) -> None:
        self.scope_id, self.rate_catalog = identifier(scope_id), rate_catalog
        self.events: list[Json] = []
        self.charges: list[Json] = []
        self.lock = threading.Lock()
        self.current: contextvars.ContextVar[Event | None] = contextvars.ContextVar("event", default=None)
        self.start_ms, self.start_tick = time.time_ns() // 1_000_000, time.monotonic_ns()

    def now_ms(self) -> int:
        """Unix time that never steps back."""
        return self.start_ms + (time.monotonic_ns() - self.start_tick) // 1_000_000

    def model(
        self, provider: str, model: str, *, regions: Iterable[Any] | None = None, purpose: str = "task", **links: Any
    ) -> Event:
        """One request to a model. `regions` are all the parts of its prompt, in the order sent."""
        details: Json = {"provider": identifier(provider), "model": identifier(model), "purpose": purpose}
        if regions is not None:
            parts = list(regions)
            items = [{"fingerprint": digest(part)} for part in parts[:MOST_REGIONS]]
            details["regions"] = {"actual_order": True, "complete": len(items) == len(parts), "items": items}
        return Event(self, "model", details, **links)

    def tool(
        self,
        name: str,
        arguments: Any = None,
        *,
        operation: str = "other",
        source_revision: str | None = None,
        permission_scope: str | None = None,
        **links: Any,
    ) -> Event:
        """One run of a tool. `operation` is read, search or other."""
        tool = {
            "name": identifier(name),
            "operation": operation,
            "arguments_fingerprint": None if arguments is None else digest(arguments),
            "source_revision": source_revision,
            "permission_scope": permission_scope,
        }
        return Event(self, "tool", {"tool": tool}, **links)

    def wait(self, **links: Any) -> Event:
        """Time spent waiting, such as a back-off or an approval."""
        return Event(self, "wait", {}, **links)

    def container(self, **links: Any) -> Event:
        """A group of events, such as a subagent."""
        return Event(self, "container", {}, **links)

    def charge(self, source: str, amount: float | None) -> None:
        """A fee in the catalog's currency. None is a fee of unknown size."""
        with self.lock:
            self.charges.append({"id": f"charge-{len(self.charges) + 1}", "source": source, "amount": amount})

    def request(
        self,
        *,
        model_calls_complete: bool = False,
        charges_complete: bool = False,
        events_complete: bool = False,
        dependencies_complete: bool = False,
    ) -> Json:
        """The accounting request so far. Only you know whether everything was recorded, so each claim is yours."""
        with self.lock:
            events, charges, end_ms = copy.deepcopy(self.events), list(self.charges), self.now_ms()
        return {
            "version": 1,
            "scope_id": self.scope_id,
            "coverage": {
                "model_calls_complete": model_calls_complete,
                "charges_complete": charges_complete,
                "events_complete": events_complete,
                "dependencies_complete": dependencies_complete,
                "timing_complete": all("end_ms" in event for event in events),
            },
            "root": {"start_ms": self.start_ms, "end_ms": end_ms},
            "rate_catalog": self.rate_catalog,
            "charges": charges,
            "events": events,
        }

    def save(self, path: str | Path, **claims: bool) -> None:
        write_json(path, self.request(**claims))


# The study folder


def seal(declaration: Json) -> str:
    manifest, objective, limit = (declaration[key] for key in ("manifest", "objective", "max_regression_pct"))
    return fingerprint(f"{canonical(manifest)}\n{objective}\n{limit:.6f}")


def open_study(folder: Path) -> Json:
    path = folder / "manifest.json"
    if not path.is_file():
        raise TurnScopeError(f"{folder} is no study: it has no manifest.json; `study-init` makes one")
    declaration = read_object(path)
    if declaration["version"] != 1:
        raise TurnScopeError(f"{folder} is in a newer format than this client reads; download it again")
    if declaration["seal"] != seal(declaration):
        raise TurnScopeError(f"{path} was edited after the study was declared; restore it, or declare a new study")
    return declaration


def study_request(folder: Path) -> Json:
    request = {key: value for key, value in open_study(folder).items() if key != "seal"}
    return {**request, "records": [read_object(path) for path in sorted(folder.glob("records/[!.]*.json"))]}


def declared_tasks(flags: argparse.Namespace) -> list[Json]:
    contents = []
    for given in flags.task:
        name, path = (Path(given).stem, given) if "=" not in given or Path(given).is_file() else given.split("=", 1)
        contents.append((name, Path(path).read_bytes()))
    if not all("=" in given for given in flags.task_text):
        raise TurnScopeError("--task-text takes ID=TEXT")
    contents += [(name, text.encode()) for name, text in (given.split("=", 1) for given in flags.task_text)]
    if not contents or len(dict(contents)) < len(contents):
        raise TurnScopeError("give at least one --task or --task-text, each with an id of its own")
    trials = [str(number + 1) for number in range(flags.trials)]
    return [{"task_id": identifier(n), "task_fingerprint": fingerprint(c), "trial_ids": trials} for n, c in contents]


def run_init(flags: argparse.Namespace) -> int:
    if flags.trials < 1 or not 0 <= flags.max_regression_pct <= 1000:
        raise TurnScopeError("--trials must be 1 or more, and --max-regression-pct from 0 to 1000")
    manifest: Json = {name: identifier(getattr(flags, name)) for name in ("evaluator_id", "scope_id", "environment_id")}
    for arm, intervention in (("baseline", "none"), ("candidate", flags.intervention)):
        manifest[arm] = {
            "config_id": arm,
            "revision": identifier(getattr(flags, f"{arm}_revision")),
            "models": list(dict.fromkeys(map(identifier, getattr(flags, f"{arm}_model")))),
            "intervention": identifier(intervention, 1024),
        }
    manifest.update(manifest_id="study", tasks=declared_tasks(flags))
    budget = {"objective": flags.objective, "max_regression_pct": flags.max_regression_pct}
    declaration = {"version": 1, **budget, "manifest": manifest}
    manifest["manifest_id"] = "study-" + seal(declaration).removeprefix("sha256:")[:16]
    declaration["seal"] = seal(declaration)
    folder = Path(flags.input)
    (folder / "records").mkdir(parents=True, exist_ok=True)
    try:
        write_json(folder / "manifest.json", declaration, replace=False)
    except FileExistsError:
        if open_study(folder) != declaration:
            raise TurnScopeError(f"{folder} already holds a study with another plan; use a new folder") from None
    return 0


def trial_record(flags: argparse.Namespace, manifest: Json) -> Json:
    measured = read_object(flags.measurement) if flags.measurement else {"metrics": {}}
    agreed = {}
    for name in ("task_id", "trial_id", "outcome"):
        given, found = getattr(flags, name), measured.get(name)
        if given and found and given != found and (name != "outcome" or "unknown" not in (given, found)):
            raise TurnScopeError(f"--{name.replace('_', '-')} contradicts the measurement's")
        agreed[name] = given or found
    arm = next((manifest[a] for a in ("baseline", "candidate") if manifest[a]["config_id"] == flags.config), None)
    task = next((task for task in manifest["tasks"] if task["task_id"] == agreed["task_id"]), None)
    if not arm or not task or agreed["trial_id"] not in task["trial_ids"]:
        trial = f"{flags.config}, task {agreed['task_id']}, trial {agreed['trial_id']}"
        raise TurnScopeError(f"the study does not declare {trial}; see its manifest.json")
    return {
        "manifest_id": manifest["manifest_id"],
        "config_id": arm["config_id"],
        "config_revision": identifier(flags.revision or arm["revision"]),
        "task_fingerprint": task["task_fingerprint"],
        "evaluator_id": measured.get("evaluator_id", manifest["evaluator_id"]),
        "scope_id": measured.get("scope_id", manifest["scope_id"]),
        "environment_id": identifier(flags.environment_id or manifest["environment_id"]),
        "status": flags.status,
        "metrics": {**dict.fromkeys(turnscope.OBJECTIVES), **measured["metrics"]},
        **agreed,
    }


def file_name(content: str | bytes) -> str:
    return fingerprint(content).removeprefix("sha256:")[:32] + ".json"


def run_record(flags: argparse.Namespace) -> int:
    folder = Path(flags.input)
    record = trial_record(flags, open_study(folder)["manifest"])
    path = folder / "records" / file_name("\n".join(record[key] for key in ("config_id", "task_id", "trial_id")))
    path.parent.mkdir(exist_ok=True)
    try:
        write_json(path, record, replace=False)
    except FileExistsError:
        if (earlier := read_object(path)) == record:
            return 0
        if not flags.replace:
            raise TurnScopeError(f"this trial is already recorded in {path}; --replace keeps that one aside") from None
        (folder / "replaced").mkdir(exist_ok=True)
        write_json(folder / "replaced" / file_name(path.read_bytes()), earlier)
        write_json(path, record)
    return 0


def run_request(flags: argparse.Namespace) -> int:
    write_json(flags.output, study_request(Path(flags.input)))
    return 0


def run_compare(flags: argparse.Namespace) -> int:
    return turnscope.deliver(flags, "studies/compare", study_request(Path(flags.input)))


def main() -> int:
    commands = turnscope.Commands(__doc__)
    command = commands.add("study-init", run_init, "declare a study before anything runs", "FOLDER")
    command.add_argument("--task", nargs="+", action="extend", default=[], metavar="[ID=]FILE", help="a task's file")
    command.add_argument("--task-text", action="append", default=[], metavar="ID=TEXT", help="a task's text")
    command.add_argument("--trials", type=int, default=1, help="trials of each task, named 1, 2, ...")
    for arm in ("baseline", "candidate"):
        command.add_argument(f"--{arm}-revision", default=arm)
        command.add_argument(f"--{arm}-model", action="append", default=[])
    command.add_argument("--intervention", required=True, help="what the candidate changes")
    for flag, default in (("--evaluator-id", "tests"), ("--environment-id", "local"), ("--scope-id", "full-agent-run")):
        command.add_argument(flag, default=default, help=f"default: {default}")
    command.add_argument("--objective", choices=turnscope.OBJECTIVES, default="cost")
    command.add_argument("--max-regression-pct", type=float, default=0)
    commands.add_shared()
    command = commands.add("study-record", run_record, "add one trial, however it ended", "FOLDER")
    command.add_argument("--config", "--config-id", required=True, help="baseline or candidate")
    command.add_argument("--status", choices=STATUSES, required=True, help="how the execution ended")
    command.add_argument("--measurement", metavar="FILE", help="what `measure` wrote; without it, usage is unknown")
    command.add_argument("--outcome", choices=turnscope.OUTCOMES, help="default: the measurement's")
    for flag in ("--task-id", "--trial-id"):
        command.add_argument(flag, help="default: the measurement's")
    for flag in ("--revision", "--environment-id"):
        command.add_argument(flag, help="what was really used (default: what was declared)")
    command.add_argument("--replace", action="store_true", help="move this trial's earlier record to replaced/")
    commands.add("study-request", run_request, "write the folder as one study request", "FOLDER", ["output"])
    commands.add("study-compare", run_compare, "submit the study", "FOLDER", ["output", "server", "check"])
    return commands.run()


if __name__ == "__main__":
    sys.exit(main())

"""Inputs of awkward shapes, at any size."""

from __future__ import annotations

import json
import random
import re
import sqlite3
import zipfile
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import datetime, timezone
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"


def claude_lines(session: str, calls: int, result_bytes: int = 200) -> Iterator[str]:
    """One thread that reads a file on every call, and is compacted every 400."""
    for number in range(calls):
        at = datetime.fromtimestamp(1_780_000_000 + 20 * number, timezone.utc).isoformat()
        head, name, cached = {"sessionId": session, "timestamp": at}, f"{session}-{number}", 400 * (number % 400)
        if number and not cached:
            yield json.dumps({"type": "system", "subtype": "compact_boundary", **head}) + "\n"
        use = {"type": "tool_use", "id": name, "name": "Read", "input": {"file_path": f"src/{number % 977}.rs"}}
        usage = {"input_tokens": 3, "output_tokens": 90}
        usage |= {"cache_read_input_tokens": cached, "cache_creation_input_tokens": 400}
        reply = {"id": name, "model": "claude-sonnet-4-5", "stop_reason": "tool_use", "content": [use], "usage": usage}
        result = {"type": "tool_result", "tool_use_id": name, "content": "let x = 1;\n" * (result_bytes // 11)}
        yield json.dumps({"type": "assistant", **head, "message": reply}) + "\n"
        yield json.dumps({"type": "user", **head, "message": {"content": [result]}}) + "\n"


def long_run(path: Path, calls: int, result_bytes: int = 200) -> None:
    with path.open("w") as file:
        file.writelines(claude_lines("long", calls, result_bytes))


def wordy_run(path: Path, megabytes: int) -> None:
    long_run(path, 100 * megabytes, 8600)


def tiny_files(folder: Path, files: int) -> None:
    for number in range(files):
        (folder / str(number // 500)).mkdir(parents=True, exist_ok=True)
        (folder / f"{number // 500}/{number}.jsonl").write_text("".join(claude_lines(f"s{number}", 1)))


def nested_subagents(folder: Path, depth: int) -> None:
    """Codex threads, each started by the one before."""
    folder.mkdir()
    for level in range(depth):
        meta = {"id": f"t{level}", "parent_thread_id": f"t{level - 1}" if level else None}
        usage = {"input_tokens": 900, "cached_input_tokens": 0, "output_tokens": 9}
        call = {"response_id": f"r{level}", "model": "gpt-5", "usage": usage}
        records = (("session_meta", meta), ("token_usage_record", call))
        lines = (json.dumps({"timestamp": "2026-09-01T10:00:00Z", "type": t, "payload": p}) + "\n" for t, p in records)
        (folder / f"rollout-t{level}.jsonl").write_text("".join(lines))


def one_trace(path: Path, spans: int, is_chain: bool = False) -> None:
    """One OTLP/JSON document in which model calls and agent spans alternate."""

    def span(number: int) -> str:
        attributes = {"gen_ai.operation.name": {"stringValue": "chat" if number % 2 else "invoke_agent"}}
        if number % 2:
            attributes["gen_ai.request.model"] = {"stringValue": "gpt-5"}
            attributes["gen_ai.response.id"] = {"stringValue": f"resp_{number}"}
            for count, tokens in (("input_tokens", 900 + number % 999), ("output_tokens", 9)):
                attributes[f"gen_ai.usage.{count}"] = {"intValue": str(tokens)}
        parent = number - 1 if number % 2 else number - 2 if is_chain else 0
        ids = {"traceId": "a" * 32, "spanId": f"{number + 1:016x}", "parentSpanId": f"{parent + 1:016x}" * (number > 0)}
        start = 1_780_000_000 * 10**9 + number * 10**7
        times = {"startTimeUnixNano": str(start), "endTimeUnixNano": str(start + 10**6)}
        pairs = [{"key": key, "value": value} for key, value in attributes.items()]
        return "," * (number > 0) + json.dumps({**ids, "name": "step", **times, "attributes": pairs})

    with path.open("w") as file:
        file.write('{"resourceSpans": [{"scopeSpans": [{"spans": [')
        file.writelines(map(span, range(spans)))
        file.write("]}]}]}")


def real_exports(path: Path, copies: int) -> None:
    """An exporter's output with its messages, again and again under new ids."""
    export = json.dumps(json.loads((EXAMPLES / "traces/baseline.otlp.json").read_text()))
    with path.open("w") as file:
        for copy in range(copies):
            print(re.sub(r'("traceId": "|msg_)\w{6}', rf"\g<1>{copy:06x}", export), file=file)


def deep_trace(path: Path, spans: int) -> None:
    one_trace(path, spans, is_chain=True)


def trial_table(path: Path, trials: int) -> None:
    chance = random.Random(1)
    rows = (
        f"{'ab'[n % 2]},task-{n // 10},{n // 2 % 5},{chance.random() < 0.7},{chance.lognormvariate(0, 1):.4f}\n"
        for n in range(trials)
    )
    path.write_text("arm,task,trial,outcome,cost\n" + "".join(rows))


def wide_call(path: Path, tools: int) -> None:
    """One call that chooses every tool at once, and the call that carries their results."""
    first, results, last, _ = map(json.loads, claude_lines("wide", 2))
    use, result = first["message"]["content"][0], results["message"]["content"][0]
    first["message"]["content"] = [use | {"id": str(n), "input": {"file_path": str(n)}} for n in range(tools)]
    results["message"]["content"] = [result | {"tool_use_id": str(n)} for n in range(tools)]
    last["message"]["usage"]["cache_creation_input_tokens"] = 50 * tools
    path.write_text("".join(json.dumps(line) + "\n" for line in (first, results, last)))


def opencode_database(path: Path, replies: int) -> None:
    reply = {"role": "assistant", "providerID": "openai", "modelID": "gpt-5"}
    tokens = {"input": 900, "output": 9, "reasoning": 0, "cache": {"read": 0, "write": 0}}
    times = ({"created": 1_780_000_000_000 + n, "completed": 1_780_000_000_001 + n} for n in range(replies))
    rows = ((f"m{n}", f"s{n // 50}", json.dumps(reply | {"tokens": tokens, "time": t})) for n, t in enumerate(times))
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE session (id, parent_id, directory, time_created)")
        database.execute("CREATE TABLE message (id, session_id, data)")
        database.executemany("INSERT INTO message VALUES (?, ?, ?)", rows)


def inspect_archive(path: Path, samples: int) -> None:
    output = {"usage": {"input_tokens": 900, "output_tokens": 9, "total_tokens": 909}}
    events = [{"event": "model", "model": "openai/gpt-5", "input": "Fix it. " * 300, "output": output}] * 5
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.json", json.dumps({"eval": {"eval_id": "e", "task": "t"}}))
        for number in range(samples):
            sample = {"id": number, "epoch": 1, "scores": {"match": {"value": "C"}}, "events": events}
            archive.writestr(f"samples/{number}.json", json.dumps(sample))


def harbor_job(folder: Path, trials: int) -> None:
    step = {"source": "agent", "message": "Done. " * 100, "metrics": {"prompt_tokens": 900, "completion_tokens": 9}}
    for number in range(trials):
        (folder / f"{number}/agent").mkdir(parents=True)
        names = {"task_name": f"task-{number // 5}", "trial_name": str(number)}
        (folder / f"{number}/result.json").write_text(json.dumps(names | {"verifier_result": {"rewards": {"r": 1}}}))
        trajectory = {"schema_version": "ATIF-v1.4", "session_id": str(number), "agent": {}, "steps": [step] * 10}
        (folder / f"{number}/agent/trajectory.json").write_text(json.dumps(trajectory))


def trial_flags(path: Path, trials: int) -> None:
    path.write_text(f"--task-text t=Fix --intervention shorter --trials {trials}")


def plan(path: Path, trials: int) -> None:
    """A study whose commands do nothing, so that all the time is the runner's."""
    commands = "".join(f'{part}.command = ["true"]\n' for part in ("baseline", "candidate", "evaluator"))
    path.write_text(f'trials = {trials // 2}\ntimeout_seconds = 60\ntasks = [{{text = "Fix"}}]\n{commands}')


def request(example: str) -> Callable[[Path, int], None]:
    """One of the served examples, with the first entry of each list repeated under new ids."""

    def make(path: Path, count: int) -> None:
        def repeated(entry: dict[str, object], key: str) -> list[dict[str, object]]:
            return [entry | {key: str(number)} for number in range(count)]

        body = json.loads((EXAMPLES / f"service/{example}.json").read_text())
        if "turns" in body:
            body["turns"] = repeated(body["turns"][-1], "id")
        elif "events" in body:
            call = next(event for event in body["events"] if event["usage_ownership"] == "self")
            body["events"] = repeated(call | {"parent_id": None, "depends_on": []}, "id")
        elif "records" in body:
            task = body["manifest"]["tasks"][0]
            task["trial_ids"] = task["trial_ids"][:1]
            body["manifest"]["tasks"] = repeated(task, "task_id")
            pair = [
                r for r in body["records"] if [r["task_id"], r["trial_id"]] == [task["task_id"], *task["trial_ids"]]
            ]
            body["records"] = [record for first in pair for record in repeated(first, "task_id")]
        else:
            body |= {side: repeated(body[side][0], "task_id") for side in ("baseline", "candidate")}
        path.write_text(json.dumps(body, separators=(",", ":")))

    return make

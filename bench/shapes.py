"""Inputs of awkward shapes, at any size."""

from __future__ import annotations

import json
import random
import re
from collections.abc import Iterator
from datetime import datetime, timezone
from pathlib import Path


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
        (folder / f"{level}.jsonl").write_text("".join(lines))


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
    export = json.dumps(json.loads((Path(__file__).parent / "../examples/traces/baseline.otlp.json").read_text()))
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

#!/usr/bin/env python3
"""Writes session.jsonl: a scripted afternoon of work, in the form of a Claude Code log.

No model ran. Every token count and time comes from this script, and each text is a stand-in of its size.
"""

from __future__ import annotations

import json
import random
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import Any

Json = dict[str, Any]
# A tool's name, its arguments, and the tokens that it returns.
Step = tuple[str, Json, int]

PROJECT = "/home/dev/shop"
FILES = ["src/cart.ts", "src/checkout.ts", "src/coupons.ts", "src/tax.ts", "src/api/orders.ts", "test/cart.test.ts"]
SYSTEM_TOKENS = 14_200
dice = random.Random(7)
lines: list[Json] = []


def filler(label: str, tokens: int) -> str:
    """Text of 3.3 bytes a token, since no text is blamed for more than it could hold."""
    return f"({label})".ljust(tokens * 33 // 10, ".")


@dataclass
class Thread:
    model: str
    now: datetime
    context: int
    agent: str | None = None
    cached: int = 0
    edits: dict[str, int] = field(default_factory=dict)

    def write(self, kind: str, seconds: float, **fields: Any) -> None:
        self.now += timedelta(seconds=seconds)
        time = self.now.isoformat(timespec="milliseconds").replace("+00:00", "Z")
        common = {"type": kind, "sessionId": "example-session", "cwd": PROJECT, "gitBranch": "coupons"}
        lines.append({**common, "timestamp": time, **({"agentId": self.agent} if self.agent else {}), **fields})

    def ask(self, text: str, after_minutes: float) -> None:
        self.write("user", after_minutes * 60, message={"role": "user", "content": text})
        self.context += 60
        if after_minutes > 5:
            self.cached = 0

    def reply(self, block: Json, output: int) -> None:
        written = self.context - self.cached - 4
        usage = {
            "input_tokens": 4,
            "cache_read_input_tokens": self.cached,
            "cache_creation_input_tokens": written,
            "cache_creation": {"ephemeral_5m_input_tokens": written, "ephemeral_1h_input_tokens": 0},
            "output_tokens": output,
            "output_tokens_details": {"thinking_tokens": output // 3},
        }
        said = [{"type": "text", "text": filler("Reply", output - 50)}]
        stop = "tool_use" if block["type"] == "tool_use" else "end_turn"
        message = {"id": f"msg_{len(lines):04}", "model": self.model, "role": "assistant", "stop_reason": stop}
        self.write("assistant", 3 + output / 45, message={**message, "content": [*said, block], "usage": usage})
        self.cached, self.context = self.context - 4, self.context + output

    def use(self, name: str, arguments: Json, tokens: int, subagent: Thread | None = None) -> None:
        tool_id, path = f"toolu_{len(lines):04}", arguments.get("file_path", "")
        self.edits[path] = self.edits.get(path, 0) + (name == "Edit")
        self.reply({"type": "tool_use", "id": tool_id, "name": name, "input": arguments}, dice.randint(90, 620))
        if subagent:
            subagent.now = self.now
            subagent.ask("Find every use of the coupon API.", 0)
            subagent.work(14, editing=False)
            self.now = subagent.now
        is_test = arguments.get("command") == "npm test"
        text = filler(f"{name}, version {self.edits[path] if path else len(lines)}", tokens)
        result = {"type": "tool_result", "tool_use_id": tool_id, "content": text}
        message = {"role": "user", "content": [{**result, "is_error": is_test and dice.random() < 0.4}]}
        shown = {"toolUseResult": {"agentId": subagent.agent}} if subagent else {}
        self.write("user", dice.uniform(25, 50) if is_test else 0.4, message=message, **shown)
        self.context += tokens

    def work(self, steps: int, editing: bool = True) -> None:
        for _ in range(steps):
            file = dice.randrange(len(FILES))
            path = {"file_path": f"{PROJECT}/{FILES[file]}"}
            choices: list[Step] = [
                ("Read", path, 900 + 330 * file),
                ("Grep", {"pattern": dice.choice(["applyCoupon", "roundCents", "TaxRate"])}, dice.randint(150, 600)),
                ("Edit", path, 60),
                ("Edit", path, 60),
                ("Bash", {"command": "npm test"}, dice.randint(500, 1700)),
            ]
            self.use(*dice.choice(choices if editing else choices[:2]))
        self.reply({"type": "text", "text": "Done."}, dice.randint(300, 700))


def main() -> None:
    start = datetime(2026, 11, 17, 13, 5, tzinfo=timezone.utc)
    thread = Thread("claude-opus-4-6", start, SYSTEM_TOKENS)
    thread.ask("Coupons round the wrong way. Fix it.", 0)
    thread.work(10)
    lines.append({"type": "ai-title", "sessionId": "example-session", "aiTitle": "Fix coupon rounding and stacking"})
    thread.ask("Which version of the money library do we use?", 1)
    thread.use("Read", {"file_path": f"{PROJECT}/package-lock.json"}, 41_500)
    thread.work(17)
    thread.ask("Now handle the open issue about stacked coupons.", 12)
    thread.use("mcp__github__list_issues", {"query": "coupon"}, 9_800)
    thread.use("Agent", {"subagent_type": "Explore"}, 700, Thread("claude-haiku-4-5", start, 9_000, "explore"))
    thread.work(26)
    thread.ask("Add tests for that.", 23)
    thread.work(20)
    thread.ask("The tax test is flaky.", 9)
    thread.work(9)
    thread.write("system", 40, subtype="compact_boundary")
    thread.context, thread.cached = SYSTEM_TOKENS + 5_200, SYSTEM_TOKENS - 200
    thread.ask("Tidy up.", 0.5)
    thread.work(18)
    text = "".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines)
    Path(__file__).with_name("session.jsonl").write_text(text)


if __name__ == "__main__":
    main()

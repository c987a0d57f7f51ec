"""Fills fuzz/corpus from the examples, the fixtures and any folders that are named. Small inputs fuzz fastest, so each
file gives several excerpts with their long texts cut."""

from __future__ import annotations

import hashlib
import json
import random
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LARGEST = 12_000
chance = random.Random(1)


def excerpt(value: object) -> object:
    if isinstance(value, list):
        is_attributes = bool(value) and isinstance(value[0], dict) and "key" in value[0]
        start = 0 if is_attributes else chance.randrange(max(len(value) - 2, 1))
        return [excerpt(item) for item in value[start : None if is_attributes else start + 3]]
    if isinstance(value, dict):
        return {key: excerpt(item) for key, item in value.items()}
    if isinstance(value, str) and value.startswith(("[", "{")):
        try:
            return compact(json.loads(value))
        except ValueError:
            pass
    return value[:80] if isinstance(value, str) else value


def compact(value: object) -> str:
    return json.dumps(excerpt(value), separators=(",", ":"))


def seeds(file: Path) -> Iterator[bytes]:
    content = file.read_bytes()
    yield content[:LARGEST]
    try:
        lines = content.splitlines() if file.suffix == ".jsonl" else [content]
        records = [json.loads(line) for line in lines]
    except ValueError:
        return
    for start in (chance.randrange(len(records)) for _ in range(6 if records else 0)):
        yield "".join(compact(record) + "\n" for record in records[:1] + records[max(start, 1) : start + 8]).encode()


def save(target: str, content: bytes) -> None:
    folder = ROOT / "fuzz/corpus" / target
    folder.mkdir(parents=True, exist_ok=True)
    (folder / hashlib.sha256(content).hexdigest()[:16]).write_bytes(content)


for place in [ROOT / "examples", ROOT / "tests/fixtures", *map(Path, sys.argv[1:])]:
    small = [seed for file in place.rglob("*.*") if file.is_file() for seed in seeds(file) if len(seed) <= LARGEST]
    for seed in small:
        save("files", seed)
        save("folders", b"\x1e".join(b"%d%s" % (chance.randrange(10), part) for part in (seed, chance.choice(small))))
        # An export in JSON, or one in protobuf, which opens with its first field.
        if seed.startswith((b'{"resource', b"\n")):
            for choice, frame in enumerate([b"", b"", b"\0" * 5] * 2):
                save("batches", bytes([choice]) + frame + seed)
for example in (ROOT / "examples").rglob("*.json"):
    save("requests", example.read_bytes()[:LARGEST])

"""A stand-in for a model provider, on loopback. It follows a script, and bills a token for every four characters."""

from __future__ import annotations

import json
import re
import threading
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer
from typing import Any


def reply_to(messages: list[dict[str, str]]) -> dict[str, Any]:
    """Looks the item up, and then answers from what the tool returned."""
    wanted = re.search(r"item-\d+", messages[1]["content"])
    item = wanted.group() if wanted else "nothing"
    if messages[-1]["role"] != "tool":
        return {"tool": "look_up", "arguments": {"query": item}}
    price = re.search(rf"^{item},(\d+)", messages[-1]["content"], re.MULTILINE)
    return {"text": price.group(1) if price else "not found"}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        request = self.rfile.read(int(self.headers["Content-Length"]))
        reply = reply_to(json.loads(request)["messages"])
        usage = {"input": len(request) // 4, "output": len(json.dumps(reply)) // 4}
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps({"id": f"resp_{uuid.uuid4().hex}", "usage": usage, **reply}).encode())

    def log_message(self, *_: Any) -> None:
        """Keeps quiet."""


def start() -> int:
    """Serves until the program ends, and returns the port."""
    server = HTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_port

"""A small agent that answers price questions with one tool, instrumented with the OpenTelemetry SDK.

It reads its task from standard input. With --narrow its tool returns only the matching rows of the price list.
"""

from __future__ import annotations

import json
import os
import sys
from http.client import HTTPConnection
from typing import Any

import provider
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter as GrpcExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter as HttpExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

MODEL = "stand-in-1"
PRICES = [f"item-{number},{number * 7},in stock" for number in range(1, 400)]
tracer = trace.get_tracer("price-agent")


def chat(port: int, messages: list[dict[str, str]]) -> dict[str, Any]:
    request = {"gen_ai.operation.name": "chat", "gen_ai.provider.name": "stand-in", "gen_ai.request.model": MODEL}
    with tracer.start_as_current_span(f"chat {MODEL}", attributes=request) as span:
        connection = HTTPConnection("127.0.0.1", port)
        connection.request("POST", "/chat", json.dumps({"model": MODEL, "messages": messages}))
        reply: dict[str, Any] = json.load(connection.getresponse())
        span.set_attributes(
            {
                "gen_ai.response.id": reply["id"],
                "gen_ai.usage.input_tokens": reply["usage"]["input"],
                "gen_ai.usage.output_tokens": reply["usage"]["output"],
                "gen_ai.usage.cache_read.input_tokens": 0,
                "gen_ai.usage.cache_write.input_tokens": 0,
            }
        )
        return reply


def look_up(query: str) -> str:
    call = {"gen_ai.tool.name": "look_up", "gen_ai.tool.call.arguments": json.dumps({"query": query})}
    with tracer.start_as_current_span("look_up", attributes={"gen_ai.operation.name": "execute_tool", **call}):
        return "\n".join(row for row in PRICES if query in row or "--narrow" not in sys.argv)


def main() -> None:
    uses_grpc = os.environ.get("OTEL_EXPORTER_OTLP_PROTOCOL") == "grpc"
    telemetry = TracerProvider(resource=Resource.create({"service.name": "price-agent"}))
    telemetry.add_span_processor(BatchSpanProcessor(GrpcExporter() if uses_grpc else HttpExporter()))
    trace.set_tracer_provider(telemetry)

    port = provider.start()
    messages = [{"role": "system", "content": "Answer with a number."}, {"role": "user", "content": sys.stdin.read()}]
    with tracer.start_as_current_span("invoke_agent", attributes={"gen_ai.operation.name": "invoke_agent"}):
        while "tool" in (reply := chat(port, messages)):
            messages.append({"role": "tool", "content": look_up(**reply["arguments"])})
    print(reply["text"])


if __name__ == "__main__":
    main()

"""The served contracts, as other programs see them."""

import asyncio
import json

import pytest
from harness import BINARY, ENV, EXAMPLES, FIXTURES, SHARED, fetch, needs_shared, run
from jsonschema import Draft202012Validator
from mcp import ClientSession, StdioServerParameters, stdio_client

OPERATIONS = {
    "analyze": ("analyze", "schema", "trace"),
    "accounting": ("accounting", "accounting-schema", "events"),
    "compare": ("compare", "compare-schema", "within-budget"),
    "studies": ("studies/compare", "study-schema", "study"),
}


def post(document, route):
    return document["paths"][f"/api/v1/{route}"]["post"]


def request_validator(document, route):
    schema = post(document, route)["requestBody"]["content"]["application/json"]["schema"]
    return Draft202012Validator({**schema, "components": document.get("components", {})})


@needs_shared
@pytest.mark.parametrize("name", OPERATIONS)
def test_served_schemas_judge_the_cases_as_the_specification_does(service, name):
    route, schema, _ = OPERATIONS[name]
    specified = request_validator(json.loads((SHARED / "spec/openapi.json").read_text()), route)
    served = request_validator(json.loads(fetch(service, "/openapi.json")[1]), route)
    alone = Draft202012Validator(json.loads(fetch(service, f"/api/v1/{schema}")[1]))
    cases = [json.loads(line) for line in (FIXTURES / f"contract/{name}.jsonl").read_text().splitlines()]
    assert len(cases) > 10
    for case in (case for case in cases if "request" in case):
        verdicts = {validator.is_valid(case["request"]) for validator in (specified, served, alone)}
        assert len(verdicts) == 1, case["about"]


def test_every_documented_get_route_has_content(service):
    for path, methods in json.loads(fetch(service, "/openapi.json")[1])["paths"].items():
        if "get" in methods:
            status, body = fetch(service, path)
            assert status == 200 and len(body) > 1, path


def test_schemathesis_finds_no_server_error_and_no_reply_outside_its_schema(service, tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    flags = ["--checks", checks, "--max-examples", 25, "--seed", 1, "--suppress-health-check", "all"]
    run("schemathesis", "run", f"{service}/openapi.json", *flags, "--phases", "examples,fuzzing", cwd=tmp_path)


def test_the_official_mcp_client_calls_each_tool(service):
    document = json.loads(fetch(service, "/openapi.json")[1])

    async def converse():
        arguments = ["mcp", str(EXAMPLES / "session.jsonl"), "--rates", "list"]
        server = StdioServerParameters(command=str(BINARY), args=arguments, env=ENV)
        async with stdio_client(server) as streams, ClientSession(*streams) as session:
            await session.initialize()
            uncalled = {tool.name for tool in (await session.list_tools()).tools}

            async def call(name, arguments):
                uncalled.discard(name)
                return (await session.call_tool(name, arguments)).content[0].text

            for route, _, example in OPERATIONS.values():
                request = (EXAMPLES / f"service/{example}.json").read_text()
                answer = await call(post(document, route)["operationId"], json.loads(request))
                assert json.loads(answer) == json.loads(fetch(service, f"/api/v1/{route}", request)[1])
            assert "turns" in await call(post(document, "analyze")["operationId"], {"version": 1, "turns": 3})
            for name in ("turnscope_report_run", "turnscope_report_usage", "turnscope_runs", "turnscope_advise"):
                answer = await call(name, {})
                assert "9.12" in answer and len(answer) < 12_000
            assert "9.12" in await call("turnscope_diff", {"before": "2026-10", "after": "2026-11"})
            schema = await call("turnscope_schema", {"tool": post(document, "analyze")["operationId"]})
            assert "turns" in json.loads(schema)["properties"]
            assert not uncalled

    asyncio.run(converse())

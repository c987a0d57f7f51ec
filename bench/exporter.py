"""Stands in for an agent under `record`: posts each line of a file as one OTLP request."""

import http.client
import os
import sys

connection = http.client.HTTPConnection(os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"].removeprefix("http://"))
with open(sys.argv[1], "rb") as lines:
    for line in lines:
        connection.request("POST", "/v1/traces", line, {"Content-Type": "application/json"})
        connection.getresponse().read()

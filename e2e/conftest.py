import sys

import pytest
from harness import ROOT, run, serving


@pytest.fixture(scope="session")
def service():
    with serving("serve") as origin:
        yield origin


@pytest.fixture(scope="session")
def generated_logs(tmp_path_factory):
    home = tmp_path_factory.mktemp("logs") / "home"
    run(sys.executable, ROOT / "bench/make_agent_logs.py", home, "--megabytes", 40, "--seed", 1)
    return home

"""Runs each page's `sh` and `python` blocks in order. A `bash` block needs something that a test doesn't have."""

import re
import shutil

import pytest
from harness import BINARY, ENV, EXAMPLES, ROOT, run

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize("page", [page for page in PAGES if "```sh\n" in page.read_text()], ids=lambda page: page.name)
def test_a_pages_commands_succeed(page, service, tmp_path):
    shutil.copytree(EXAMPLES, tmp_path / "examples", ignore=shutil.ignore_patterns("*-results"))
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/turnscope").symlink_to(BINARY)
    blocks = re.findall(r"```(sh|python)\n(.*?)```", page.read_text(), re.DOTALL)
    script = "".join(code if language == "sh" else f"python3 - <<'END'\n{code}END\n" for language, code in blocks)
    env = {"HOME": str(tmp_path), "PATH": f"{tmp_path}/bin:{ENV['PATH']}"}
    run("bash", "-euc", script.replace("http://127.0.0.1:5152", service), cwd=tmp_path, env=env)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https:)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target

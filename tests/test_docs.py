"""The tutorial runs and prints what it shows, and the site's build notices a broken link."""

import doctest
import io
import re
import shlex
import subprocess
import sys
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

import pytest

from tests.daemons import run

ROOT = Path(__file__).parents[1]
FENCE = re.compile(r"^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
SHOWN_ADDRESS = "tcp://127.0.0.1:5555"


def steps(markdown):
    """Each block of code as [language, code, output]. A `text` block is the last one's output."""
    found = []
    for language, content in FENCE.findall(markdown):
        if language == "text":
            found[-1][2] += content
        else:
            found.append([language, content, ""])
    return found


def run_python(code, names):
    with redirect_stdout(io.StringIO()) as printed:
        exec(code, names)
    return printed.getvalue()


def run_shell(code):
    program = f'envserver() {{ {shlex.quote(sys.executable)} -m envserver "$@"; }}\n{code}'
    done = subprocess.run(["sh", "-ec", program], capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def matches(shown, printed):
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    return doctest.OutputChecker().check_output(shown, printed, flags)


@pytest.mark.slow
def test_the_tutorial_prints_what_it_shows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # The daemon takes any free port, and its address stands in for the one on the page.
    monkeypatch.setenv("ENVSERVER_PORT", "0")
    names, address = {}, None
    with ExitStack() as cleanup:
        for language, code, shown in steps((ROOT / "docs/tutorial.md").read_text()):
            assert language in ("python", "sh")
            if SHOWN_ADDRESS in code:
                code = code.replace(SHOWN_ADDRESS, address)
            printed = run_python(code, names) if language == "python" else run_shell(code)
            if code.startswith("envserver start"):
                address = printed.strip()
                cleanup.callback(run, "stop", address)
            if address:
                printed = printed.replace(address, SHOWN_ADDRESS)
            assert matches(shown, printed), f"{code}\nprinted\n{printed}\nand not\n{shown}"
        cleanup.pop_all()
    assert run("status", address).returncode != 0, "the tutorial left its daemon running"


@pytest.mark.heavy
def test_the_sites_build_fails_on_a_missing_page_or_heading(tmp_path):
    (tmp_path / "README.md").write_text(
        "# A step's `time`\n[a](#a-steps-time) [b](gone.md) [c](docs/page.md#no)\n"
        "\n## Docs\n\n| Topic | [d](docs/page.md) |\n"
    )
    (tmp_path / "docs").mkdir()
    for page in "page.md", "unlisted.md", "reference.rst":
        (tmp_path / "docs" / page).write_text("Page\n====\n")
    command = [sys.executable, "-m", "sphinx", "-qWb", "dummy", "-c", ROOT / "docs", ".", "out"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode
    assert done.stderr.count("WARNING") == 3, done.stderr
    assert all(name in done.stderr for name in ("gone.md", "'no'", "unlisted.md"))

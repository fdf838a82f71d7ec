"""Installs outside the checkout: from a wheel, from git, and with no compiler."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

pytestmark = pytest.mark.heavy

ROOT = Path(__file__).parents[1]
UNSET = {"PYTHONPATH", "ENVSERVER_REQUIRE_NATIVE"}
CLEAN = {name: value for name, value in os.environ.items() if name not in UNSET}


def sh(*command, cwd, **variables):
    result = subprocess.run(
        list(map(str, command)), cwd=cwd, env={**CLEAN, **variables}, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result


@pytest.fixture
def source(tmp_path):
    """The files that git knows, as they are now, in a repository of their own."""
    folder = tmp_path / "source"
    for name in sh("git", "ls-files", cwd=ROOT).stdout.splitlines():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, folder / name)
    sh("git", "init", cwd=folder)
    sh("git", "add", ".", cwd=folder)
    sh(
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.com",
        "commit",
        "-m",
        "All",
        cwd=folder,
    )
    return folder


def bench_after_installing(requirement, folder, **variables):
    """The new environment borrows this one's dependencies, but not its envserver."""
    sh(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=folder)
    python = folder / "venv/bin/python"
    pip = sys.executable, "-m", "pip", "--python", python
    sh(*pip, "install", "--no-deps", requirement, cwd=folder, **variables)
    (packages,) = folder.glob("venv/lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    where = sh(python, "-c", "import envserver; print(envserver.__file__)", cwd=folder).stdout
    assert where.startswith(str(packages))
    flags = "--seconds", 2, "--num-envs", 2, "--json"
    result = sh(folder / "venv/bin/envserver", "bench", "Pong", *flags, cwd=folder)
    return json.loads(result.stdout), result.stderr


@pytest.mark.parametrize(
    ("folder", "broken"),
    [
        (".", "envserver/native/a_first_file.c"),
        ("clients", "clients/envserver_client/frames/_stream.c"),
    ],
)
def test_a_compile_error_fails_a_build_that_requires_the_extensions(source, folder, broken):
    (source / broken).write_text("#error planted\n")
    build = sys.executable, "setup.py", "build_ext"
    sh(*build, cwd=source / folder, CC="false")
    with pytest.raises(AssertionError, match="#error planted"):
        sh(*build, cwd=source / folder, ENVSERVER_REQUIRE_NATIVE="1")


def test_from_git_with_no_compiler(source, tmp_path):
    result, log = bench_after_installing(f"git+file://{source}", tmp_path, CC="/no/such/compiler")
    assert result["steps_per_second"] > 0
    assert (result["engine"], result["c_extension"]) == ("ale", False)
    assert log.count("slow path") == 1

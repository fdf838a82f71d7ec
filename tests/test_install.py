"""Installs outside the checkout: from git, with no compiler, and of both distributions at once."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.sampling import every_other_run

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


LEARNER = """
import pickle, sys
import envserver_client
from envserver_client.adapters import envpool
from envserver_client.frames import _stream

with envserver_client.connect(sys.argv[1], "Pong", 1, num_workers=1) as envs:
    envs.reset()
    envs.restore(pickle.loads(pickle.dumps(envs.snapshot())))
try:
    with envpool.make_gymnasium("Pong-v5", num_workers=0) as envs:
        print("in process", envs.reset()[0].shape)
except envserver_client.EnvServerError as error:
    print(error)
"""


@every_other_run(1)
def test_removing_one_distribution_leaves_the_other_whole(source, tmp_path, daemon):
    """The server is built without its core, which is slow to compile and plays no part."""
    (source / "envserver/native/a_first_file.c").write_text("#error left out\n")
    pip = sys.executable, "-m", "pip"
    sh(*pip, "wheel", "--no-deps", source, source / "clients", cwd=tmp_path)
    (server,), (client,) = tmp_path.glob("envserver-*.whl"), tmp_path.glob("envserver_client-*.whl")
    sh(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=tmp_path)
    python = tmp_path / "venv/bin/python"
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    (borrowed := tmp_path / "borrowed").mkdir()
    for each in Path(sysconfig.get_path("purelib")).iterdir():
        if "envserver" not in each.name:
            (borrowed / each.name).symlink_to(each)

    def change(*arguments):
        sh(*pip, "--python", python, *arguments, cwd=tmp_path)

    def learn(*folders):
        variables = {
            "PYTHONPATH": os.pathsep.join(map(str, [*folders, borrowed])),
            "XDG_STATE_HOME": os.environ["XDG_STATE_HOME"],  # the daemon's secret is there
        }
        return sh(python, "-c", LEARNER, daemon.address, cwd=tmp_path, **variables).stdout

    install = "install", "--no-deps", "--no-index", "--no-compile"
    whole, alone = "in process (1, 4, 84, 84)", "Only envserver's client is installed"
    change(*install, server)
    for added, removed, left in [
        (client, "envserver-client", whole),
        (client, "envserver", alone),
        (server, "envserver", alone),
        (server, "envserver-client", whole),
    ]:
        change(*install, added)
        assert learn().startswith(whole)
        change("uninstall", "--yes", removed)
        assert learn().startswith(left)
    change("uninstall", "--yes", "envserver")
    assert [each for each in packages.rglob("*") if each.is_file()] == []

    change(*install, "--target", tmp_path / "target", client)  # where no .pth file is read
    assert learn(tmp_path / "target").startswith(alone)

"""The wheel, with no compiler on the path, among other versions of its dependencies.

WHEEL_PYTHON names another Python to install it into, and WHEEL a wheel that is already built.
"""

import json
import os
import platform
import re
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from tests.native.consoles import HAS_AVX2
from tests.test_install import ROOT, sh

pytestmark = pytest.mark.heavy

PYTHON = os.environ.get("WHEEL_PYTHON", sys.executable)
PLAY = """
import envserver, pickle, zlib
for profile in ("gymnasium", "sb3", "envpool"):
    for options in ({"num_workers": 1}, {"num_workers": 0, "obs_type": "rgb", "screen_size": 64}):
        with envserver.make(["Breakout", "Pitfall2"], profile=profile, **options) as envs:
            envs.reset(seed=0)
            envs.restore(pickle.loads(pickle.dumps(envs.snapshot())))
            print(sum(zlib.crc32(envs.step([step % 4, 3])[0]) for step in range(300)))
"""
EXTENSIONS = (
    "from envserver.native import _core; from envserver_client.frames import _stream;"
    "print(_core.uses_avx2())"
)


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    if built := os.environ.get("WHEEL"):
        return Path(built)
    folder = tmp_path_factory.mktemp("dist")
    flags = "--processors", platform.machine(), "--output", folder
    sh(sys.executable, "-m", "tools.wheels", *flags, cwd=ROOT)
    (server,) = folder.glob("envserver-*.whl")
    return server


def test_what_the_wheels_hold_and_need(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    tops = {name.split("/")[0] for name in names if "dist-info" not in name}
    assert tops == {"envserver", "envserver_client", "envserver_launcher"}
    assert "envserver/monitoring/dashboard/static/index.html" in names
    assert "envserver_launcher/site/sitecustomize.py" in names
    (client,) = wheel.parent.glob("envserver_client-*.whl")
    for each in (wheel, client):
        report = sh(sys.executable, "-m", "auditwheel", "show", each, cwd=ROOT).stdout
        assert re.search(r'consistent\s+with.*?"manylinux_2_(5|12|17)_', report, re.DOTALL)


@pytest.mark.long
@pytest.mark.parametrize("folder", ["envserver/native", "clients/envserver_client/frames"])
def test_an_extension_compiles_and_links_for_macos_on_arm(folder, tmp_path):
    """Python's own symbols are left to the loader, as in any extension there."""
    compiler = sys.executable, "-m", "ziglang", "cc", "-target", "aarch64-macos"
    flags = "-O2", "-std=gnu11", "-Wall", "-Wextra", "-Werror", "-DPy_LIMITED_API=0x030b0000"
    linking = "-shared", "-undefined", "dynamic_lookup", "-o", (library := tmp_path / "built.so")
    headers, sources = sysconfig.get_path("include"), (ROOT / folder).rglob("*.c")
    sh(*compiler, *flags, "-isystem", headers, *linking, *sources, cwd=tmp_path)
    assert library.read_bytes()[:8] == bytes.fromhex("cffaedfe0c000001")  # Mach-O, for arm64


def lowest_versions():
    listed = re.search(
        r"^dependencies = \[(.*?)^\]", (ROOT / "pyproject.toml").read_text(), re.S | re.M
    )
    required = re.findall(r'"(.+)"', listed[1])
    return [re.sub(r",<=[\d.]+", "", each).replace(">=", "==", 1) for each in required]


@pytest.mark.parametrize(
    "already_there",
    [
        pytest.param([], id="the newest", marks=pytest.mark.long),
        pytest.param(
            ["opencv-python==4.10.0.84", "numpy==1.26.4"], id="opencv", marks=pytest.mark.long
        ),
        pytest.param(lowest_versions(), id="the lowest"),
    ],
)
def test_it_installs_beside_what_is_there_and_gives_the_same_bytes(wheel, already_there, tmp_path):
    sh(PYTHON, "-m", "venv", "venv", cwd=tmp_path)

    def run(program, *arguments):
        folder = tmp_path / "venv/bin"
        return sh(folder / program, *arguments, cwd=tmp_path, PATH=str(folder)).stdout

    install = "pip", "install", "--only-binary", ":all:", "--no-compile"
    if already_there:
        run(*install, *already_there)
    before = set(run("pip", "freeze").splitlines())
    run(*install, wheel)
    added = set(run("pip", "freeze").splitlines()) - before
    assert before <= set(run("pip", "freeze").splitlines())
    assert not any("opencv" in each for each in added)
    assert run("python", "-c", EXTENSIONS) == f"{HAS_AVX2}\n"
    result = json.loads(run("envserver", "bench", "--seconds", 1, "--num-envs", 2, "--json"))
    assert (result["engine"], result["steps_per_second"] > 0) == ("native", True)
    assert run("python", "-c", PLAY) == sh(sys.executable, "-c", PLAY, cwd=tmp_path).stdout

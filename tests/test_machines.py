"""Pythons, schedulers and systems that are unlike this one, each in a process of its own."""

import os
import subprocess
import sys

import pytest

from envserver.system import usable_memory
from envserver_client.system import machine

OPEN = """
import envserver
def digest(**options):
    import zlib
    with envserver.make("Pong", 2, **options) as envs:
        envs.reset(seed=0)
        return [zlib.crc32(envs.step([2, 3])[0]) for _ in range(30)], envs.settings["engine"]
"""


def run(program, tmp_path, every_process="", **variables):
    (tmp_path / "sitecustomize.py").write_text(every_process)
    path = os.pathsep.join([str(tmp_path), *filter(None, [os.environ.get("PYTHONPATH")])])
    return subprocess.run(
        [sys.executable, "-c", program],
        env={**os.environ, "PYTHONPATH": path, **variables},
        capture_output=True,
        text=True,
        timeout=200,
    )


def succeeds(*arguments, **keywords):
    result = run(*arguments, **keywords)
    assert result.returncode == 0, result.stderr
    return result


@pytest.mark.slow
def test_a_python_without_memfd_or_opencv(tmp_path):
    lacking = "import os, sys; del os.memfd_create; sys.modules['cv2'] = None"
    check = "assert digest(obs_type='rgb')[0] == digest(obs_type='rgb', engine='ale')[0]"
    succeeds(OPEN + check, tmp_path, lacking)


@pytest.mark.slow
def test_without_executable_memory_the_interpreter_takes_over(tmp_path):
    refuse = "import ctypes; raise SystemExit(ctypes.CDLL(None).prctl(65, 1, 0, 0, 0))"  # MDWE
    if run(refuse, tmp_path).returncode:
        pytest.skip("this kernel cannot refuse executable memory")
    program = OPEN + "print(digest(num_workers=2), digest(num_workers=0))"
    usual = succeeds(program, tmp_path)
    refused = succeeds(refuse.replace("raise SystemExit", "") + program, tmp_path)
    assert refused.stdout == usual.stdout
    assert "native" in usual.stdout
    assert [each.stderr.count("refuses executable memory") for each in (usual, refused)] == [0, 1]


@pytest.mark.heavy
@pytest.mark.parametrize("binding", [{"OMP_PROC_BIND": "true"}, {"OMP_PLACES": "threads"}], ids=str)
def test_openmp_pins_the_learner_and_not_its_envs(tmp_path, binding):
    if (count := machine.usable_cores()) < 2:
        pytest.skip("there is only one core")
    program = f"""
import os, threading
job = os.sched_getaffinity(0)
import torch, envserver
own = os.sched_getaffinity(0)
assert len(own) == 1
with envserver.make("Pong", {count}) as envs:
    assert len(workers := envs.stats()["workers"]) == {count}
    assert set().union(*(os.sched_getaffinity(each["pid"]) for each in workers)) == job
with envserver.make("Pong", {count}, num_workers=0) as envs:
    envs.reset()
    threads = [each for each in threading.enumerate() if each.name.startswith("envserver")]
    assert [os.sched_getaffinity(each.native_id) for each in threads] == [job] * {count}
assert os.sched_getaffinity(0) == own
"""
    succeeds(program, tmp_path, **binding)


@pytest.mark.parametrize(
    ("listing", "files"),
    [
        (
            "5:cpuset:/x\n4:cpu,cpuacct:/slurm/job:7/step\n3:memory:/slurm/job_7/step\n0::/\n",
            {
                "cpu/slurm/job:7/cpu.cfs_quota_us": "300000",
                "cpu/slurm/job:7/cpu.cfs_period_us": "100000",
                "cpu/slurm/job:7/step/cpu.cfs_quota_us": "-1",
                "cpu/slurm/job:7/step/cpu.cfs_period_us": "50000",
                "memory/slurm/job_7/memory.limit_in_bytes": "5000",
                "memory/slurm/job_7/step/memory.limit_in_bytes": "9223372036854771712",
            },
        ),
        (
            "4:cpu,cpuacct:/docker/abc\n3:memory:/docker/abc\n",  # the container sees only its own
            {
                "cpu/cpu.cfs_quota_us": "250000",
                "cpu/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": "5000",
            },
        ),
        (
            "0::/job/step\n",
            {"job/cpu.max": "300000 100000", "job/step/cpu.max": "max 100000"}
            | {"job/memory.max": "max", "job/step/memory.max": "5000"},
        ),
        ("0::/\n", {"cpu.max": "300000 100000", "memory.max": "9000", "memory.high": "5000"}),
    ],
    ids=["nested version 1", "a container", "version 2", "memory.high"],
)
def test_cgroup_quotas(tmp_path, monkeypatch, listing, files):
    for name, text in {"own": listing, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "_OWN_CGROUPS", tmp_path / "own")
    monkeypatch.setattr(machine, "job_cores", lambda: set(range(64)))
    assert (machine.usable_cores(), usable_memory()) == (3, 5000)


@pytest.mark.heavy
def test_ray_uploads_nothing_under_uv_run(tmp_path):
    program = """
from envserver_client.brokers.ray_lookup import joined
import sys
class Finder:
    def find_spec(self, name, path, target=None):
        if name == "ray._private.runtime_env.uv_runtime_env_hook":
            sys.exit("Ray looked for uv")
sys.meta_path.insert(0, Finder())
try:
    joined("ray").__enter__()
except Exception as error:
    print(error)
"""
    assert "Cannot join" in succeeds(program, tmp_path, RAY_TMPDIR=str(tmp_path)).stdout


@pytest.mark.slow
def test_another_version_of_ale_py(tmp_path):
    (folder := tmp_path / "ale_py-0.11.2.dist-info").mkdir()
    (folder / "METADATA").write_text("Name: ale-py\nVersion: 0.11.2\n")
    assert "native" in succeeds(OPEN + "print(digest())", tmp_path).stdout
    verify = "import sys; sys.argv[1:] = ['verify']; from envserver.cli import main; main()"
    for program in ("digest(engine='ale')", "envserver.patch_ale()", verify):
        *_, last = run(OPEN + program, tmp_path).stderr.splitlines()
        assert "needs ale-py 0.12.1, and 0.11.2 is installed" in last


WINDOWS = """
import os, sys, gymnasium, psutil, rich.console, typer, zmq, asyncio, platformdirs, ale_py, zoneinfo
sys.platform, sys.modules["resource"] = "win32", None
sys.modules["envserver_client.frames._stream"] = None
del os.sched_yield, os.sched_getaffinity, os.sched_setaffinity, os.memfd_create
"""


@pytest.mark.slow
def test_what_windows_lacks_stops_only_the_server(daemon, tmp_path):
    learn = f"""
from envserver_client import connect
with connect({daemon.address!r}, "Pong", 1) as envs:
    envs.reset()
    for _ in range(50):
        envs.step([0])
"""
    succeeds(WINDOWS + learn, tmp_path)
    command = "from envserver.cli import main; sys.argv[1:] = {!r}; main()".format
    assert "Pong" in succeeds(WINDOWS + command(["games"]), tmp_path).stdout
    for arguments in (["serve"], ["start"], ["bench"]):
        (line,) = run(WINDOWS + command(arguments), tmp_path).stderr.splitlines()
        assert "server does not run on Windows" in line


def test_a_folder_may_end_in_a_slash_where_the_separator_is_another(connect, tmp_path, monkeypatch):
    envs = connect("Pong")
    envs.reset()
    with monkeypatch.context() as patch:
        patch.setattr(os, "sep", "\\")
        saved = envs.save(f"{tmp_path}/ckpt/")
    assert saved.parent.name == "ckpt"


@pytest.mark.parametrize(("bound", "usable"), [(64, 4), (16, 16)])
def test_slurms_count_holds_where_it_binds_no_cores(tmp_path, monkeypatch, bound, usable):
    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "job_cores", lambda: set(range(bound)))
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "4")
    assert machine.usable_cores() == usable

import hashlib
import os
import pickle
import resource
import struct
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import msgpack
import numpy as np
import pytest

import envserver
from envserver_client import checkpoint
from envserver_client.errors import ArgumentError, SnapshotError
from envserver_client.protocol.states import pack_state, unpack_state
from tests.client.runs import ENGINES, STICKY, digest, play


@pytest.fixture(scope="module")
def envs(place):
    with place.open("Breakout", 3, shards=2, **STICKY) as envs:
        envs.reset(seed=0)
        yield envs


def sealed(body, version=3):
    content = b"ENVSCKPT" + struct.pack("<I", version) + body
    return content + hashlib.sha256(content).digest()


def names(folder):
    return sorted(file.name for file in folder.iterdir())


@pytest.mark.parametrize("engine", ENGINES)
def test_a_checkpoint_loads_on_another_server_and_layout(open_pool, tmp_path, engine):
    games, options = ["Qbert", "Breakout", "Qbert"], {"engine": engine, **STICKY}
    envs = open_pool(games, shards=2, max_episode_frames=300, **options)
    envs.reset()
    play(envs, 30)
    envs.set_attr("clip_rewards", [True, False, True])
    obs, *_, info = envs.step([1, 1, 1])
    file = envs.save(tmp_path / "new folder" / "run.envs")
    with envserver.make(games, num_workers=1, max_episode_frames=300, **options) as other:
        assert digest(other.load(str(file))) == digest((obs, info))
        assert other.settings["clip_rewards"] == [True, False, True]
        assert play(other, 60) == play(envs, 60)


def test_the_file_is_as_documented(envs, tmp_path):
    data = envs.save(tmp_path / "run.envs").read_bytes()
    assert data == sealed(data[12:-32])
    body = msgpack.unpackb(data[12:-32])
    assert (body["settings"]["game"], len(body["states"])) == ("Breakout", 3)
    assert len(data) < 3 * 4 * 84 * 84


def test_a_folder_rotates_and_gives_its_newest_whole_file(envs, tmp_path, caplog):
    (tmp_path / "model.pt").touch()
    for name, age in ((".envserver-00.tmp", 0), (".envserver-11.tmp", None)):
        (tmp_path / name).touch()
        os.utime(tmp_path / name, None if age is None else (age, age))
    saved = []
    for _ in range(5):
        play(envs, 1)
        saved.append((envs.save(tmp_path), envs.snapshot()))
    kept = [f"checkpoint-00000{number}.envs" for number in (3, 4, 5)]
    assert names(tmp_path) == [".envserver-11.tmp", *kept, "model.pt"]
    for file, snapshot in reversed(saved[2:]):
        envs.load(tmp_path)
        assert envs.snapshot() == snapshot
        file.write_bytes(file.read_bytes()[:-1])
    assert kept[2] in caplog.text
    with pytest.raises(SnapshotError, match="no whole checkpoint"):
        envs.load(tmp_path)


def cut_short(file):
    file.write_bytes(file.read_bytes()[:-1])


def replaced_by(make):
    return lambda file: (file.unlink(), make(file))


DAMAGE = {
    "cut short": cut_short,
    "empty": lambda file: file.write_bytes(b""),
    "a dangling link": replaced_by(lambda file: file.symlink_to("gone")),
    "a link to itself": replaced_by(lambda file: file.symlink_to(file.name)),
    "a folder": replaced_by(Path.mkdir),
    "a pipe": replaced_by(os.mkfifo),
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_load_says_which_file_it_took_and_gives_back_its_data(envs, tmp_path, damage):
    data = {"step": 2**70, "weights": np.arange(6.0).reshape(2, 3), "log": [*range(100_000), ()]}
    older = envs.save(tmp_path, data=data)
    play(envs, 1)
    newer = envs.save(tmp_path, data=0)
    assert (envs.load(tmp_path).path, envs.load(tmp_path).data) == (newer, 0)
    damage(newer)
    _, info = loaded = envs.load(tmp_path)
    assert (loaded.path, digest(loaded.data), "lives" in info) == (older, digest(data), True)
    assert envs.load(envs.save(tmp_path)).data is None


@pytest.mark.parametrize("data", [object(), {"counts": defaultdict(int)}, {1}, Path("run")])
def test_data_that_would_not_come_back_as_it_is_is_refused(envs, tmp_path, data):
    with pytest.raises(TypeError, match="data can hold only"):
        envs.save(tmp_path, data=data)
    assert names(tmp_path) == []


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o666, 0o400])
def test_saving_again_keeps_the_permissions(envs, tmp_path, mode):
    for path in (tmp_path / "run.envs", f"{tmp_path}/run/"):
        envs.save(path).chmod(mode)
        assert envs.save(path).stat().st_mode & 0o777 == mode
    (tmp_path / "usual").touch()
    assert envs.save(tmp_path / "new").stat().st_mode == (tmp_path / "usual").stat().st_mode


def test_rotation_deletes_only_this_pools_files(open_pool, tmp_path):
    def save_twice(*arguments, resume=False, **options):
        envs = open_pool(*arguments, **options)
        envs.load(tmp_path) if resume else envs.reset(seed=0)
        return [envs.save(tmp_path, keep=1) for _ in range(2)][-1]

    kept = [save_twice("Breakout"), save_twice("Pong", 2), save_twice("Pong", frame_skip=2)]
    (foreign := tmp_path / "checkpoint-000007.envs").write_text("not ours")
    first_run = save_twice("Pong")
    assert sorted(tmp_path.iterdir()) == [*kept, foreign, first_run]
    resumed = save_twice("Pong", resume=True)
    unrelated = save_twice("Pong")
    assert sorted(tmp_path.iterdir()) == [*kept, foreign, resumed, unrelated]


def test_rotation_spares_another_file_under_a_name_that_it_once_had(envs, tmp_path):
    (file := envs.save(tmp_path)).write_bytes(b"something else" * 9)
    envs.save(tmp_path, keep=1)
    assert file.exists()


def test_keep_or_a_slash_makes_a_folder(envs, tmp_path):
    for _ in range(2):
        envs.save(tmp_path / "a", keep=1)
    envs.save(f"{tmp_path}/b/")
    assert names(tmp_path / "a") == ["checkpoint-000002.envs"]
    assert names(tmp_path / "b") == ["checkpoint-000001.envs"]


@pytest.mark.parametrize("keep", [None, 1])
def test_a_save_that_fails_halfway_leaves_the_old_file(envs, tmp_path, keep):
    path = tmp_path / "run"
    file = envs.save(path, keep)
    before, snapshot, usual = (
        file.read_bytes(),
        envs.snapshot(),
        resource.getrlimit(resource.RLIMIT_FSIZE),
    )
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) // 2, usual[1]))
    try:
        with pytest.raises(SnapshotError, match=r"Cannot save to .*run: File too large"):
            checkpoint.Checkpoints().save(snapshot, path, keep, None)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert (names(file.parent), file.read_bytes()) == ([file.name], before)


def test_bad_places_are_refused(envs, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    file = envs.save(tmp_path / "file")
    for call, words in (
        (lambda: envs.save(tmp_path / "pipe"), "not a regular file"),
        (lambda: envs.save(file, keep=2), "Cannot save to"),
        (lambda: envs.save(tmp_path, keep=0), "keep must be at least 1"),
        (lambda: envs.save(3), "Expected the path"),
        (lambda: envs.save(""), "Expected the path"),
        (lambda: envs.load(tmp_path / "absent"), "absent: No such file"),
        (lambda: envs.load(tmp_path / ("x" * 300)), "too long"),
    ):
        with pytest.raises(ArgumentError, match=words):
            call()
    assert names(tmp_path) == ["file", "pipe"]


def with_settings(**changes):
    return lambda saved: checkpoint.to_bytes(
        replace(saved, _settings={**saved._settings, **changes})
    )


def with_last_state(change):
    """The last env is on the second worker, so the first has to hold back too."""

    def spoil(saved):
        states = *saved._states[:-1], change(saved._states[-1])
        return checkpoint.to_bytes(replace(saved, _states=states))

    return spoil


def cut_console(state):
    """A state of format 1, which can only be checked by loading it."""
    released = checkpoint.load(Path(__file__).parents[1] / "released/breakout/v1-native.envs")[1][0]
    env, stack = unpack_state(released._states[0], 4, 84 * 84)
    return pack_state({**env, "console": env["console"][:-9]}, stack)


def flipped(data):
    return data[:300] + bytes([data[300] ^ 1]) + data[301:]


UNFIT = {
    "empty": (lambda saved: b"", "not an envserver checkpoint"),
    "foreign": (pickle.dumps, "not an envserver checkpoint"),
    "cut short": (lambda saved: checkpoint.to_bytes(saved)[:-500], "cut short"),
    "one bit": (lambda saved: flipped(checkpoint.to_bytes(saved)), "damaged"),
    "newer": (lambda saved: sealed(b"\x80", 4), "version 4, and this release reads 3"),
    "pickle": (lambda saved: sealed(msgpack.packb(msgpack.ExtType(8, b"N."))), "pickle is not"),
    "fewer envs": (lambda saved: checkpoint.to_bytes(saved[:2]), "2 envs, and the pool 3"),
    "game": (with_settings(game="Pong"), "game='Pong'"),
    "rom": (with_settings(rom_md5="0" * 32), "rom_md5='000"),
    "engine": (with_settings(engine="other"), "engine='other'"),
    "skip": (with_settings(frame_skip=2), "frame_skip=2, and this pool has 4"),
    "state": (with_last_state(flipped), "state is damaged"),
    "console": (with_last_state(cut_console), "does not fit an env of Breakout"),
}


@pytest.mark.parametrize("case", UNFIT)
def test_an_unfit_file_is_refused_by_name_and_changes_nothing(envs, tmp_path, case):
    spoil, words = UNFIT[case]
    file = tmp_path / "unfit.envs"
    file.write_bytes(spoil(envs.snapshot()))
    play(envs, 1)
    before = envs.snapshot()
    with pytest.raises(SnapshotError, match=rf"unfit\.envs.*{words}"):
        envs.load(file)
    assert envs.snapshot() == before

import subprocess
import sys

import pytest

from tests.daemons import unused_port


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ("serv", "'serve'"),
        ("serve --prot 1", "--port"),
        ("serve --port", "--port"),
        ("serve --port five", "--port must be a whole number, not 'five'"),
        ("start --port 70000", "--port must be at most 65535"),
        ("start --lease nan", "--lease"),
        ("start --max-workers 0", "--max-workers"),
        ("start --config missing.toml", "missing.toml"),
        ("start --log-file missing/log", "missing/log"),
        ("start --keys keys --insecure", "contradict"),
        ("status http://127.0.0.1", "not an address"),
        ("status 127.0.0.1:{unused}", "Nothing is listening"),
        ("status 127.0.0.1:{unused} --watch", "Nothing is listening"),
        ("stop 127.0.0.1:{unused}", "Nothing is listening"),
        ("stop a b", "extra argument"),
        ("bench --num-envs many", "--num-envs"),
        ("bench --seconds 0", "--seconds"),
        ("games --\x1b[2J", "No such option"),
        ("verify --frames 0", "--frames"),
        ("keygen a/b", "cannot name a key"),
        ("cluster sideways", "sideways"),
        ("record", "Name a game"),
        ("record Pong --pool 1", "not both"),
        ("record Pong --output clip.avi", ".mp4 or a .gif"),
        ("record Pong --output missing/clip.gif", "missing/clip.gif"),
        ("record Pong --steps 0", "--steps"),
        ("record --pool 1 --address 127.0.0.1:{unused}", "Nothing is listening"),
    ],
)
def test_a_mistake_gets_one_line(cli, tmp_path, monkeypatch, arguments, named):
    monkeypatch.chdir(tmp_path)
    result = cli(*arguments.format(unused=unused_port()).split())
    assert (result.code != 0, result.out) == (True, "")
    assert result.err.startswith("Error: ")
    assert result.err.removesuffix("\n").isprintable()
    assert named in result.err
    assert not list(tmp_path.iterdir())


def test_no_command_gets_the_help(cli):
    assert "record" in cli().out
    assert "\n  down " in cli("cluster").err


def test_the_extras_are_not_imported_at_start():
    program = "import sys, envserver.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "envserver.cli.record" in loaded
    assert not {"aiohttp", "prometheus_client", "av", "ray", "cv2"}.intersection(loaded)

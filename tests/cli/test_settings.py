import inspect
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from envserver.cli.serve import serve
from envserver.cli.settings import READERS, gather
from envserver_client.errors import ArgumentError
from tests.daemons import Daemon

PLAIN = '# Café\nmax_workers = 3\nlease = 7.5\nallow_pickle = true\nhost = "127.0.0.1"\n'
MEANING = {"max_workers": 3, "lease": 7.5, "allow_pickle": True, "host": "127.0.0.1"}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    file = tmp_path_factory.mktemp("settings") / "envserver.toml"

    def read(content, flags=(), **environ):
        file.write_bytes(content.encode() if isinstance(content, str) else content)
        return gather({"config": str(file), **dict(flags)}, environ)

    read.folder = file.parent
    return read


def test_every_flag_is_a_setting_and_is_documented():
    assert set(inspect.signature(serve).parameters) - {"context", "config"} == set(READERS)
    manual = (Path(__file__).parents[2] / "docs/cli.md").read_text()
    assert [name for name in READERS if f"`--{name.replace('_', '-')}" not in manual] == []


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace("_", "-").rstrip(),
        PLAIN.replace("max_workers", "\t'MAX-WORKERS'").replace("3", '"3"'),
    ],
)
def test_a_file_as_people_save_it(read, content):
    assert read(content) == MEANING


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("max-wrokers = 3", "'max-wrokers' is not a setting. Did you mean 'max_workers'"),
        ("port = 'five'", "port must be a whole number, not 'five'"),
        ("port = true", "port must be a whole number"),
        ("port = 55.5", "port must be a whole number"),
        ("port = 70000", "port must be at most 65535"),
        ("insecure = 'maybe'", "insecure must be true or false"),
        ("host = 'a..b'", "host must name an interface"),
        ("keys = ''", "keys must be a string"),
        ("strict_port = false", "'strict_port' is already set"),
        ("[dashboard]", "'dashboard' is a table"),
    ],
)
def test_a_mistake_names_the_file_and_the_key(read, line, said):
    with pytest.raises(ArgumentError, match=rf"envserver\.toml: {said}"):
        read(f"strict-port = true\n{line}\n")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (PLAIN + "port = 5555 6\n", "line 6, column 13"),
        (PLAIN + "insecure = True\n", "line 6"),
        (PLAIN + "port =\u00a01\n", "line 6"),
        (PLAIN + "keys = \u201ckeys\u201d\n", "line 6"),
        (PLAIN + "lease = 2\n", "Cannot overwrite a value .at line 6"),
        (PLAIN.encode("utf-16"), "can't decode byte 0xff"),
        (PLAIN.encode("cp1252"), "can't decode byte 0xe9"),
        ("port = 1".encode("utf-16-le"), "line 1"),
        pytest.param("#" * 2**21, "too large", id="too large"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_with_the_cause(read, content, cause):
    with pytest.raises(ArgumentError, match=rf"envserver\.toml, .* TOML in UTF-8: .*{cause}"):
        read(content)


def test_a_missing_file_is_named_with_the_cause(tmp_path):
    with pytest.raises(ArgumentError, match=r"none\.toml, .* No such file"):
        gather({"config": str(tmp_path / "none.toml")}, {})


def test_a_flag_overrides_a_variable_and_a_variable_the_file(read):
    settings = read(
        "port = 1\nlease = 1\nmax-workers = 1\ndashboard = true\ninsecure = true",
        {"port": "3", "insecure": False, "lease": None},
        ENVSERVER_PORT="2",
        ENVSERVER_LEASE="2",
        ENVSERVER_MAX_WORKERS="",
        ENVSERVER_DASHBOARD="Off",
        ENVSERVER_INSECURE="1",
    )
    assert settings == {
        "port": 3,
        "lease": 2,
        "max_workers": 1,
        "dashboard": False,
        "insecure": False,
    }


def test_a_dashboard_flag_turns_it_on(read):
    assert read("", {"dashboard_port": "0"})["dashboard"] is True
    assert read("", {"dashboard_port": "0", "dashboard": False})["dashboard"] is False
    assert "dashboard" not in read("dashboard-port = 0", ENVSERVER_DASHBOARD_TOKEN="t")


def test_a_bad_variable_is_named():
    with pytest.raises(ArgumentError, match="ENVSERVER_PORT must be a whole number"):
        gather({}, {"ENVSERVER_PORT": "localhost:5555"})


@pytest.mark.parametrize("variable", ["ENVSERVER_PORT", "ENVSERVER_DASHBOARD_PORT"])
def test_the_url_that_kubernetes_sets_for_a_service_is_ignored(variable):
    assert gather({}, {variable: "tcp://127.0.0.1:5555"}) == {}


def test_paths_are_relative_to_the_file(read):
    settings = read("keys = 'keys'\nlog-file = '~/log'")
    assert settings == {"keys": read.folder / "keys", "log_file": Path.home() / "log"}


VALUES = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text('a1 ~/\\"\n\0é')
    | st.lists(st.integers())
)


@given(
    st.sampled_from([name for name in READERS if "host" not in name]), VALUES, st.binary(max_size=9)
)
def test_any_file_is_read_or_refused_by_name(read, name, value, noise):
    try:
        settings = read(f"{name} = {json.dumps(value)}\n".encode() + noise)
    except ArgumentError as error:
        refusal = str(error)
    else:
        assert list(settings) == [name]
        return
    assert "envserver.toml" in refusal


def test_a_daemon_takes_all_three(read, monkeypatch):
    read("max-workers = 2\nlease = 11\nport = 1".encode("utf-8-sig"))
    monkeypatch.setenv("ENVSERVER_CONFIG", str(read.folder / "envserver.toml"))
    monkeypatch.setenv("ENVSERVER_LEASE", "22")
    with Daemon("--port", 0) as daemon:
        status = daemon.status()
    assert (status["max_workers"], status["lease"], len(status["ports"])) == (2, 22, 1)

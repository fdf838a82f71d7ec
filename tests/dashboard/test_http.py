import asyncio
import json
import os
import signal
import socket
import sys
from http.client import HTTPConnection
from urllib.parse import urlsplit

import aiohttp
import numpy as np
import psutil
import pytest
from prometheus_client.parser import text_string_to_metric_families

import envserver
from envserver.broker.config import Config
from envserver.broker.dashboard import DashboardProcess
from envserver.broker.operator import connect_as_operator
from envserver.transport.keyring import Keyring
from envserver_client.errors import ArgumentError
from tests.daemons import Daemon, is_gone, run, wait_until
from tests.watching import AWKWARD_NAME

PRIVATE = ["/", "/status", "/metrics", "/ended/0", "/runs/0.json", "/live/status", "/live/pools/1"]


def get(url, path, **headers):
    """With the token that `url` has, if any."""
    link = urlsplit(url)
    connection = HTTPConnection(link.netloc, timeout=60)
    try:
        connection.request("GET", f"{path}?{link.query}" if link.query else path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode(), response.headers
    finally:
        connection.close()


def converse(url, *questions):
    async def talk():
        async with aiohttp.ClientSession() as session, session.ws_connect(url) as line:
            for question in questions:
                await line.send_str(question)
            return [await line.receive_json() for _ in questions]

    return asyncio.run(talk())


def dashboard_of(daemon):
    def found():
        children = psutil.Process(daemon.process.pid).children()
        return [c for c in children if " ".join(c.cmdline()).startswith("envserver dashboard")]

    return wait_until(found)[0]


def samples(url):
    families = text_string_to_metric_families(get(url, "/metrics")[1])
    return [sample for family in families for sample in family.samples]


@pytest.fixture(scope="module")
def envs(watched):
    options = {"name": AWKWARD_NAME, "total_steps": 80, "max_episode_frames": 60, "noop_max": 0}
    with envserver.connect(watched.address, "Pong", 2, num_workers=1, **options) as pool:
        pool.reset(seed=0)
        for _ in range(20):
            pool.step(np.zeros(2, int))
        yield pool


def test_the_page_is_on_loopback_and_needs_nothing_from_outside(watched):
    assert urlsplit(watched.url).hostname == "127.0.0.1"
    code, page, headers = get(watched.url, "/")
    assert code == 200
    assert "<title>envserver</title>" in page
    assert headers["Content-Security-Policy"].startswith("default-src 'self';")
    assert get(watched.url, "/healthz")[:2] == (200, "ok\n")
    assert get(watched.url, "/static/../app.py")[0] in (403, 404)


def test_metrics_and_status(watched, envs):
    found = samples(watched.url)
    values = {sample.name: sample.value for sample in found}
    assert values["envserver_steps_total"] == values["envserver_pool_steps_total"] == 40
    assert values["envserver_pool_games_total"] == 2
    assert values["envserver_pool_progress_ratio"] == 0.5
    assert values["envserver_worker_memory_bytes"] > 10 << 20
    assert {sample.labels["name"] for sample in found if sample.labels} == {AWKWARD_NAME}
    statistics = {sample.labels.get("statistic") for sample in found}
    assert statistics == {None, "min", "max", "mean", "std"}
    (pool,) = json.loads(get(watched.url, "/status")[1])["pools"]
    assert (pool["name"], pool["steps"]) == (AWKWARD_NAME, 40)
    assert pool.keys() == watched.status()["pools"][0].keys()


def test_a_bad_question_gets_an_error_and_the_line_stays_open(watched, envs):
    bad = ["{", "[]", '{"film": [0]}', '{"tiles": [[0]]}', '{"seconds": [1]}']
    bad += [json.dumps({"tiles": [0, 10**30] * 33}), "[" * 3000]
    *errors, good = converse(watched.url.replace("/?", "/live/pools/1?"), *bad, '{"tiles": [1]}')
    assert all("error" in answer for answer in errors)
    assert "tiles" in good
    assert converse(watched.url.replace("/?", "/live/pools/9?"), "{}") == [
        {"error": "There is no pool 9."}
    ]


@pytest.mark.parametrize("path", PRIVATE)
def test_it_needs_its_token_on_loopback_too(watched, path):
    url, token = watched.url.split("/?token=")
    for query in ("", "?token=", f"?token={token[:-1]}", "?token=%ff"):
        assert get(url, path + query)[0] == 401


@pytest.mark.parametrize("host", ["localhost:9000", "[::1]:9000"])
def test_the_link_works_through_a_tunnel(watched, host):
    assert get(watched.url, "/status", Host=host, Origin=f"http://{host}")[0] == 200


def test_start_prints_the_token_and_no_other_user_can_find_it(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    started = run("start", "--port", 0, "--dashboard", "--insecure", "--log-file", tmp_path / "log")
    address, link = started.stdout.strip(), started.stderr.split()[-1]
    try:
        url, token = link.split("/?token=")
        with pytest.raises(ValueError, match="hunter2"), envserver.connect(address, "Pong"):
            raise ValueError("hunter2")
        page = get(link, "/status")[1]
        assert "hunter2" in page
        assert "hunter2" in get(link, "/ended/0")[1]
        broker = psutil.Process(json.loads(page)["pid"])
        titles = [each.cmdline() for each in (broker, *broker.children())]
        stranger = {**os.environ, "XDG_STATE_HOME": str(tmp_path / "another user")}
        theirs = run("status", address, "--json", env=stranger).stdout
        assert json.loads(theirs)["dashboard"] == url
        assert token not in f"{page} {titles} {theirs} {(tmp_path / 'log').read_text()}"
    finally:
        run("stop", address)


def test_health_follows_the_broker(watched):
    get(watched.url, "/healthz")
    os.kill(watched.process.pid, signal.SIGSTOP)
    try:
        wait_until(lambda: get(watched.url, "/healthz")[0] == 503)
    finally:
        os.kill(watched.process.pid, signal.SIGCONT)
    wait_until(lambda: get(watched.url, "/healthz")[0] == 200)


def test_with_keys_it_outlives_a_crash_and_dies_with_its_broker(tmp_path):
    Keyring(tmp_path / "keys").add_client("learner", key := tmp_path / "learner.key")
    log = tmp_path / "log"
    with Daemon("--dashboard", "--keys", tmp_path / "keys", "--log-file", log) as daemon:
        url, token = daemon.status()["dashboard"].split("/?token=")
        with connect_as_operator(daemon.address, key) as learner:
            assert learner.client.ask("status", 20)["dashboard"] == url
        assert get(url, "/healthz")[0] == 200
        assert get(url, "/metrics", Authorization=f"Bearer {token}", Host="lab.example")[0] == 200
        assert token not in get(url, f"/status?token={token}")[1] + log.read_text()

        with envserver.connect(daemon.address, "Pong", 1, key=key) as envs:
            envs.reset()
            envs.step([0])
            dashboard_of(daemon).kill()
            envs.step([0])
            answers = converse(f"{url}/live/pools/1?token={token}", *['{"focus": [0]}'] * 10)
            assert any(answer.get("focus", {}).get("step") == 2 for answer in answers)
        assert "envserver_steps_total 2.0" in get(url, f"/metrics?token={token}")[1]

        process = dashboard_of(daemon)
        daemon.kill()
        wait_until(lambda: is_gone(process.pid))


def test_the_token_is_new_at_each_start_unless_it_is_given():
    def token(**settings):
        return Config(dashboard=True, **settings).resolved().dashboard_token

    assert len(token()) >= 32
    assert token() != token()
    assert token(dashboard_host="::", dashboard_token="mine") == "mine"


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(ArgumentError, match=f"port {port} .* in use"):
            DashboardProcess(Config(dashboard=True, dashboard_port=port), None, "", None)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "aiohttp", None)
    with pytest.raises(ArgumentError, match=r"pip install '.\[dashboard\]'"):
        Config(dashboard=True).resolved()

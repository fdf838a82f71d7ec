"""Starting and removing the actors. The caller must have joined the cluster."""

import time
from itertools import count
from typing import Any

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

from envserver.cluster.actor import BrokerActor, live_nodes, new_keys
from envserver_client.brokers.ray_lookup import actors, whereabouts
from envserver_client.errors import DeadlineError, EnvServerError, LimitError

_STOP_SECONDS = 15.0


def up(brokers: int | None, cpus: int | None, config: dict[str, Any], timeout: float) -> int:
    """Start the brokers that are missing, all or none, and return how many those were.

    By default every node that has CPUs gets one broker, which reserves all of them.
    """
    handles, known = actors(), whereabouts()
    running = {name: report for name, report in known.items() if report}
    if brokers is None:
        places = _one_per_node(cpus, {report["node"] for report in running.values()})
    else:
        assert cpus is not None
        places = [(cpus, "SPREAD")] * (brokers - len(handles))
    if not places:
        return 0
    keys = ray.get(handles[min(running)].keys.remote()) if running else new_keys()
    names = (name for number in count() if (name := f"broker-{number}") not in handles)
    actor_class: Any = ray.remote(BrokerActor)
    started = {}
    try:
        for (cores, strategy), name in zip(places, names, strict=False):
            options = {"name": name, "num_cpus": cores, "scheduling_strategy": strategy}
            actor = actor_class.options(lifetime="detached", max_restarts=-1, **options)
            started[name] = actor.remote(keys, {**config, "cores": cores})
        _await_start(list(started.values()), timeout)
    except BaseException:
        _remove(started)
        raise
    return len(started)


def _one_per_node(cpus: int | None, taken: set[str]) -> list[tuple[int, Any]]:
    sizes = {node: int(info["Resources"].get("CPU", 0)) for node, info in live_nodes().items()}
    large_enough = {node: size for node, size in sizes.items() if size >= (cpus or 1)}
    if not large_enough:
        raise LimitError(
            f"A broker needs {cpus or 1} CPUs, and the largest node has {max(sizes.values())}."
        )
    # The affinity is soft, so that the actor of a lost node restarts wherever there is room.
    return [
        (cpus or size, NodeAffinitySchedulingStrategy(node, soft=True))
        for node, size in large_enough.items()
        if node not in taken
    ]


def _await_start(started: list[Any], timeout: float) -> None:
    questions = [handle.whereabouts.remote() for handle in started]
    ready, late = ray.wait(questions, num_returns=len(questions), timeout=timeout)
    try:
        ray.get(ready)
    except ray.exceptions.RayError as error:
        cause = str(error).strip().splitlines()[-1].split("Error: ", 1)[-1]
        hint = ". Install envserver on every node." if "No module named" in cause else ""
        raise EnvServerError(f"A broker could not start: {cause}{hint}") from None
    if late:
        raise DeadlineError(
            f"Ray did not start {len(late)} of {len(started)} brokers within {timeout:g} s, so "
            "none is kept. Other work may hold the CPUs: ask for fewer with --cpus."
        )


def down() -> int:
    """Remove every broker, with its workers, keys and actor, and return how many there were."""
    handles = actors()
    _remove(handles)
    deadline = time.monotonic() + _STOP_SECONDS
    while left := actors().keys() & handles.keys():
        if time.monotonic() > deadline:
            raise DeadlineError(f"Ray has not removed the actors {', '.join(sorted(left))}.")
        time.sleep(0.1)
    return len(handles)


def _remove(handles: dict[str, Any]) -> None:
    """A killed actor cannot clean up, so those that are running are first asked to stop."""
    running = whereabouts()
    if stops := [handle.stop.remote() for name, handle in handles.items() if running.get(name)]:
        ray.wait(stops, num_returns=len(stops), timeout=_STOP_SECONDS)
    for handle in handles.values():
        ray.kill(handle, no_restart=True)

"""`envserver cluster up`, `status` and `down`."""

import json
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from envserver.broker.config import Config
from envserver.transport.keyring import write_private
from envserver_client.brokers.calls import BrokerClient, Server
from envserver_client.brokers.ray_lookup import LOCAL, joined, whereabouts
from envserver_client.errors import ArgumentError, EnvServerError
from envserver_client.options.settings import real
from envserver_client.transport.addresses import parse_address
from envserver_client.transport.channel import new_context
from envserver_client.transport.keys import ClientKey

_DEFAULT = Config()
_ANSWER_SECONDS = 3.0

app = typer.Typer(
    help="Run brokers on an existing Ray cluster.", no_args_is_help=True, rich_markup_mode=None
)
RayAddress = Annotated[
    str, Argument(help="ray://HOST:PORT, or ray for the cluster that this machine belongs to.")
]


@app.command()
def up(
    address: RayAddress = LOCAL,
    cpus: Annotated[
        int | None, Option(min=1, help="CPUs that each broker reserves. [default: its node's]")
    ] = None,
    brokers: Annotated[
        int | None, Option(min=1, help="How many, spread by Ray. [default: one a node]")
    ] = None,
    port: Annotated[
        int, Option(help="Each takes the first free range at or above this port.")
    ] = _DEFAULT.port,
    max_workers: Annotated[
        int | None, Option(min=1, help="Workers of each broker. [default: 4 a CPU, at least 16]")
    ] = None,
    lease: Annotated[
        float, Option(metavar="SECONDS", help="Free a pool whose client is silent for this long.")
    ] = _DEFAULT.lease,
    allow_pickle: Annotated[
        bool, Option(help="Accept env factories, and so let clients run any code there.")
    ] = False,
    key_file: Annotated[
        Path | None, Option(help="Write the client key here, for learners without Ray.")
    ] = None,
    timeout: Annotated[
        float, Option(metavar="SECONDS", help="How long Ray may take to start them.")
    ] = 120.0,
) -> None:
    """Start the brokers that are missing, and print the addresses of all."""
    config: dict[str, Any] = {
        "port": port,
        "max_workers": max_workers or 0,
        "lease": lease,
        "allow_pickle": allow_pickle,
    }
    Config(**config).resolved()
    real(0.001, 1e9)("--timeout", timeout)
    if brokers and not cpus:
        raise ArgumentError("--brokers needs --cpus, the size of each.")
    if key_file and (key_file := key_file.expanduser()).exists():
        raise ArgumentError(f"{key_file} exists, and a key is never overwritten.")
    with joined(address):
        from envserver.cluster import deployment

        started = deployment.up(brokers, cpus, config, timeout)
        running = [report for report in whereabouts().values() if report]
    if not running:
        raise EnvServerError("No broker is running. See `envserver cluster status`.")
    total = sum(report["cpus"] for report in running)
    typer.echo(f"Brokers: {started} started, {len(running)} running, on {total} CPUs", err=True)
    if key_file:
        try:
            write_private(key_file, ClientKey(*running[0]["key"])._asdict())
        except OSError as error:
            raise ArgumentError(f"Cannot write {key_file}: {error.strerror}.") from None
    print(",".join(report["address"] for report in running))


@app.command()
def status(
    address: RayAddress = LOCAL,
    as_json: Annotated[bool, Option("--json/--no-json", help="Print JSON.")] = False,
) -> None:
    """Show each broker's place and load."""
    with joined(address):
        reports = whereabouts()
    brokers = [{"name": name, **_describe(report)} for name, report in reports.items()]
    if as_json:
        print(json.dumps({"brokers": brokers}, indent=2))
        return
    if not brokers:
        typer.echo("There are no brokers. Start them with `envserver cluster up`.", err=True)
    for broker in brokers:
        print(f"{broker['name']}: {_summary(broker)}")


def _describe(report: dict[str, Any] | None) -> dict[str, Any]:
    if report is None:
        return {"state": "waiting"}
    place = {name: report[name] for name in ("address", "node", "cpus")}
    server = Server(parse_address(report["address"]), ClientKey(*report["key"]))
    with new_context() as context, closing(BrokerClient(context, server)) as client:
        try:
            return {"state": "running", **client.ask("status", _ANSWER_SECONDS), **place}
        except EnvServerError as error:
            return {"state": "unreachable", "error": str(error), **place}


def _summary(broker: dict[str, Any]) -> str:
    if broker["state"] == "waiting":
        return "waiting for Ray to restart it on a node with room"
    if broker["state"] == "unreachable":
        return f"unreachable from here. {broker['error']}"
    rate = sum(pool["steps_per_second"] for pool in broker["pools"])
    return (
        f"{broker['address']}, {broker['cpus']} CPUs, {len(broker['pools'])} pools, "
        f"{broker['threads']} of {broker['max_workers']} threads, {rate:,.0f} steps/s"
    )


@app.command()
def down(address: RayAddress = LOCAL) -> None:
    """Remove every broker, and so end their pools. Ray itself keeps running."""
    with joined(address):
        from envserver.cluster import deployment

        typer.echo(f"Brokers: {deployment.down()} removed", err=True)

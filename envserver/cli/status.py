"""`envserver status`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from envserver.cli.stop import AddressArgument
from envserver.server.figures import pace, printable
from envserver.server.operator import reach


def status(
    address: AddressArgument = None,
    as_json: Annotated[bool, typer.Option("--json/--no-json", help="Print JSON.")] = False,
    key: Annotated[Path | None, typer.Option(help="A client key file.")] = None,
) -> None:
    """Show a daemon's pools and workers."""
    with reach(address, key) as operator:
        report = operator.ask("status")
    if as_json:
        print(json.dumps(report, indent=2))
        return
    print(f"{report['address']}: {report['workers']} of {report['max_workers']} workers")
    for pool in report["pools"]:
        speed = pace(pool["steps_per_second"], pool["seconds_left"])
        print(f"{pool['num_envs']} x {printable(pool['env_id'])}: {pool['steps']:,} steps, {speed}")

"""What `make verify`, `make verify-digests` and `make verify-long` run. It is not public."""

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from envserver.verify.long import long_stages
from envserver.verify.short import record_digests, short_stages
from envserver.verify.stages import run_stages, summary
from envserver_client.errors import EnvServerError

MATCHED, DIFFERENT, FAILED = range(3)


def main(arguments: Sequence[str]) -> int:
    options = _parse(arguments)
    try:
        if options.form == "digests":
            record_digests(options.games, options.digests, options.jobs)
            return MATCHED
        if options.form == "short":
            stages = short_stages(options.games, options.digests)
            results = run_stages(stages, options.jobs, stop_at_difference=True)
        else:
            options.recordings.mkdir(parents=True, exist_ok=True)
            stages = long_stages(options.games, options.recordings, options.divide_frames)
            results = run_stages(stages, options.jobs, stop_at_difference=False)
    except (EnvServerError, OSError, BrokenProcessPool) as error:
        print(f"Error: {error}", file=sys.stderr)
        return FAILED
    print(f"In all, {summary(results)}")
    return DIFFERENT if any(result.difference for result in results) else MATCHED


def _parse(arguments: Sequence[str]) -> Namespace:
    parser = ArgumentParser("python -m envserver.verify")
    forms = parser.add_subparsers(dest="form", required=True)
    short, digests, long = (forms.add_parser(name) for name in ("short", "digests", "long"))
    for form in (short, digests, long):
        form.add_argument("games", nargs="*", help="all if none")
        form.add_argument("--jobs", type=int, default=os.cpu_count() or 1, help="processes to use")
    for form in (short, digests):
        form.add_argument("--digests", type=Path, required=True, help="the file of digests")
    long.add_argument("--recordings", type=Path, required=True, help="a folder for ALE's side")
    long.add_argument("--divide-frames", type=int, default=1, help="shorten every trial")
    parser.set_defaults(divide_frames=1)
    options = parser.parse_args(arguments)
    if min(options.jobs, options.divide_frames) < 1:
        parser.error("--jobs and --divide-frames must be at least 1")
    return options


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

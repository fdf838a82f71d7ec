"""`python -m benchmarks`: envserver against its peers, interleaved in one run."""

import argparse
import platform
from importlib.metadata import version
from pathlib import Path

from benchmarks.comparisons import fallback, memory, modes, sweep, variants
from benchmarks.contenders import PEERS
from benchmarks.cores import THREADS, cores
from benchmarks.gpu import gpu, xla
from benchmarks.learners import training
from benchmarks.plan import Plan
from benchmarks.recording import recording
from benchmarks.replay import replay, replay_sweep
from benchmarks.runner import Timing, daemon_with_keys
from benchmarks.scaling import balance, keys, scaling
from benchmarks.search import search
from benchmarks.single import single
from benchmarks.speed import speed
from benchmarks.unedited import continuous, unedited
from envserver_client.system.machine import usable_cores

COMPARISONS = {
    each.__name__: each
    for each in (
        *(speed, scaling, cores, balance, keys, single, gpu, xla, training, search),
        *(unedited, continuous, variants, modes, memory, fallback, sweep),
        *(replay, replay_sweep, recording),
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=COMPARISONS, default=["speed"])
    parser.add_argument("--games", nargs="+", default=[])
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=PEERS)
    parser.add_argument("--num-envs", nargs="+", type=int, default=[])
    parser.add_argument("--engine", choices=("auto", "native", "ale"), default="auto")
    parser.add_argument("--seconds", type=float, default=0.1, help="of one turn")
    parser.add_argument("--rounds", type=int, default=12, help="turns for each contender")
    parser.add_argument("--warm-up", type=int, default=1000, help="steps of each env, untimed")
    parser.add_argument("--runs", type=int, default=3, help="of the parts that give a median")
    parser.add_argument("--output", type=Path, default=Path("build/benchmark"))
    options = vars(parser.parse_args())
    parts, output = options.pop("parts"), options["output"]
    options["timing"] = Timing(*map(options.pop, ("seconds", "rounds", "warm_up")))
    output.mkdir(parents=True, exist_ok=True)
    versions = ", ".join(f"{name} {version(name)}" for name in ("envpool", "ale-py", "gymnasium"))
    machine = f"{usable_cores()} cores, {platform.machine()}, Python {platform.python_version()}"
    sections = [f"{machine}, {versions}"]
    with daemon_with_keys(max_workers=max(THREADS, 4 * usable_cores())) as address:
        for part in parts:
            sections.append(f"## {part.title()}\n\n{COMPARISONS[part](Plan(address, **options))}")
            print(sections[-1], end="\n\n", flush=True)
            (output / "report.md").write_text("\n\n".join(sections) + "\n")
    print(f"The report is in {output}")


if __name__ == "__main__":
    main()

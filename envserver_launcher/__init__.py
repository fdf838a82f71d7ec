"""The `envserver` command. It stands outside the package, so that `envserver run` loads none of it.

A program that is run so imports envserver only if, and when, it imports ale-py or EnvPool.
"""

import os
import sys

_NOTICE = (
    "envserver: ale-py's envs, and the Atari envs that EnvPool makes, run on the native engine in "
    "this program. Any that cannot will say so."
)


def main() -> None:
    command, *arguments = sys.argv[1:] or [""]
    if command == "run" and arguments and arguments[0] != "--help":
        run_python(arguments)
    from envserver.cli import main

    main()


def run_python(arguments: list[str]) -> None:
    """Become `python` with these arguments. Its children inherit the path, and so the patch."""
    hook = os.path.join(os.path.dirname(__file__), "site")  # pathlib is slow to import
    paths = filter(None, (hook, os.environ.get("PYTHONPATH")))
    print(_NOTICE, file=sys.stderr, flush=True)
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}
    os.execve(sys.executable, [sys.executable, *arguments], environment)

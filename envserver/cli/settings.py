"""The settings of `serve` and `start`: a flag overrides a variable, which overrides the file."""

import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from envserver.broker.config import numeric_host
from envserver_client import limits
from envserver_client.errors import ArgumentError, ConnectError, nearest
from envserver_client.options.settings import Check, real, whole

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_LARGEST_FILE = 1 << 20
_SWITCHES = {"1": True, "true": True, "yes": True, "on": True}
_SWITCHES |= {"0": False, "false": False, "no": False, "off": False}


def _number(parse: Callable[[str], float], check: Check) -> Check:
    def read(name: str, value: Any) -> Any:
        try:
            return check(name, parse(value) if isinstance(value, str) else value)
        except ArgumentError:
            raise
        except ValueError:
            return check(name, value)

    return read


def _switch(name: str, value: Any) -> bool:
    if (word := str(value).strip().lower()) not in _SWITCHES:
        raise ArgumentError(f"{name} must be true or false, not {value!r}.")
    return _SWITCHES[word]


def _text(name: str, value: Any) -> str:
    if not isinstance(value, str) or not value.strip() or not value.isprintable():
        raise ArgumentError(f"{name} must be a string of printable text, and not empty.")
    return value.strip()


def _host(name: str, value: Any) -> str:
    try:
        return numeric_host(_text(name, value))
    except ConnectError as error:
        raise ArgumentError(f"{name} must name an interface of this machine. {error}") from None


def _path(name: str, value: Any) -> Path:
    try:
        return Path(_text(name, value)).expanduser()
    except RuntimeError:
        raise ArgumentError(f"{name} is in an unknown user's home: {value!r}.") from None


_port = _number(int, whole(0, 65_535))
READERS: dict[str, Check] = {
    "host": _host,
    "port": _port,
    "strict_port": _switch,
    "max_workers": _number(int, whole(1, limits.WORKERS)),
    "max_client_workers": _number(int, whole(1, limits.WORKERS)),
    "pin_workers": _switch,
    "max_pool_memory": _number(int, whole(1)),
    "lease": _number(float, real(0.1, 1e9)),
    "keys": _path,
    "insecure": _switch,
    "allow_pickle": _switch,
    "log_file": _path,
    "dashboard": _switch,
    "dashboard_host": _host,
    "dashboard_port": _port,
    "dashboard_token": _text,
}


def gather(flags: Mapping[str, Any], environ: Mapping[str, str]) -> dict[str, Any]:
    """Every setting that was given, checked. A flag that was not given is None in `flags`."""
    file = flags.get("config") or environ.get("ENVSERVER_CONFIG")
    found = dict(read_file(_path("--config", file))) if file else {}
    for name, read in READERS.items():
        variable, flag = f"ENVSERVER_{name.upper()}", f"--{name.replace('_', '-')}"
        if flags.get(name) is not None:
            found[name] = read(flag, flags[name])
        elif environ.get(variable, "").strip() and not _from_kubernetes(variable, environ):
            found[name] = read(variable, environ[variable])
    if any(name.startswith("dashboard_") and flags[name] is not None for name in flags):
        found.setdefault("dashboard", True)
    return found


def _from_kubernetes(variable: str, environ: Mapping[str, str]) -> bool:
    """For a service `envserver` it sets ENVSERVER_PORT to a URL, and likewise for other names."""
    return variable.endswith("_PORT") and environ[variable].startswith("tcp://")


def read_file(path: Path) -> Iterator[tuple[str, Any]]:
    """The settings in a TOML file. A path in it is relative to the file."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            if len(text := file.read(_LARGEST_FILE + 1)) > _LARGEST_FILE:
                raise ValueError("It is too large")
        document = tomllib.loads(text)
    except (OSError, ValueError, RecursionError) as error:
        raise ArgumentError(
            f"Cannot read the config file {path}, which must be TOML in UTF-8: {error}"
        ) from None
    seen = set()
    for key, value in document.items():
        name = key.lower().replace("-", "_").lstrip("_")
        if isinstance(value, dict):
            raise ArgumentError(
                f"{path}: {key!r} is a table. Write each setting at the top, as `port = 5555`."
            )
        if name not in READERS:
            raise ArgumentError(f"{path}: {key!r} is not a setting.{nearest(name, READERS, 0.6)}")
        if name in seen:
            raise ArgumentError(f"{path}: {key!r} is already set in another spelling.")
        seen.add(name)
        value = READERS[name](f"{path}: {key}", value)
        yield name, path.parent / value if isinstance(value, Path) else value

"""The settings of `serve` and `start`: a flag overrides a variable, which overrides the file."""

import codecs
import re
import sys
import unicodedata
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
# Spaces and quotation marks that come with text pasted from a web page or a word processor.
_PASTED = re.compile("[\u00a0\u200b\u2018\u2019\u201c\u201d]")
_KEY = re.compile(r"""\s*\[*\s*(?:"([^"]*)"|'([^']*)'|([\w-]+))""")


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
        elif environ.get(variable, "").strip():
            found[name] = read(variable, environ[variable])
    if any(name.startswith("dashboard_") and flags[name] is not None for name in flags):
        found.setdefault("dashboard", True)
    return found


def read_file(path: Path) -> Iterator[tuple[str, Any]]:
    """The settings in a TOML file. A path in it is relative to the file."""
    lines = _read_lines(path)
    seen: dict[str, int] = {}
    for key, value in _parse(path, lines).items():
        line = next((n for n, text in enumerate(lines, 1) if _key_of(text) == key), 1)
        where, name = f"{path}, line {line}:", key.lower().replace("-", "_").lstrip("_")
        if isinstance(value, dict):
            raise ArgumentError(
                f"{where} {key!r} is a table. Write each setting at the top, as `port = 5555`."
            )
        if name not in READERS:
            raise ArgumentError(f"{where} {key!r} is not a setting.{nearest(name, READERS, 0.6)}")
        if name in seen:
            raise ArgumentError(f"{where} {key!r} is already set on line {seen[name]}.")
        if re.search("[\udc80-\udcff]", str(value)):
            raise ArgumentError(f"{where} {key} is not in UTF-8. Save the file as UTF-8.")
        seen[name], value = line, READERS[name](f"{where} {key}", value)
        yield name, path.parent / value if isinstance(value, Path) else value


def _read_lines(path: Path) -> list[str]:
    try:
        with path.open("rb") as file:
            data = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise ArgumentError(f"Cannot read the config file {path}: {error.strerror}.") from None
    if len(data) > _LARGEST_FILE:
        raise ArgumentError(f"{path} is too large to be a config file.")
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # as PowerShell writes
        text = data.decode("utf-16", "replace")
    else:  # a comment in another encoding does no harm
        text = data.decode("utf-8-sig", "surrogateescape")
    return re.split(r"\r\n|\r|\n", text)


def _parse(path: Path, lines: list[str]) -> dict[str, Any]:
    try:
        document: dict[str, Any] = tomllib.loads("\n".join(lines) + "\n")
    except tomllib.TOMLDecodeError as error:
        reason, _, place = str(error).rpartition(" (at ")
        found = re.match(r"line (\d+)", place)
        last = max(n for n, text in enumerate(lines, 1) if text.strip() or n == 1)
        line = min(int(found[1]), last) if found else last
        key = _key_of(lines[line - 1])
        if reason.startswith("Cannot overwrite"):
            raise ArgumentError(f"{path}, line {line}: {key!r} is already set.") from None
        if pasted := _PASTED.search(lines[line - 1]):
            reason = f"it has a {unicodedata.name(pasted[0]).lower()}"
        raise ArgumentError(
            f"{path}, line {line}: {repr(key) if key else 'this'} is not valid TOML ({reason}). "
            'Write as in host = "localhost", port = 5555 and dashboard = true.'
        ) from None
    except (ValueError, RecursionError) as error:
        raise ArgumentError(f"{path} is not a config file: {error}") from None
    return document


def _key_of(line: str) -> str | None:
    found = _KEY.match(line)
    return found[found.lastindex or 0] if found else None

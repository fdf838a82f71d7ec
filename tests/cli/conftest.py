import sys
from types import SimpleNamespace

import pytest

from envserver.cli import main


@pytest.fixture
def cli(monkeypatch, capfd):
    """`envserver ...` in this process, which saves starting Python."""

    def cli(*arguments):
        monkeypatch.setattr(sys, "argv", ["envserver", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capfd.readouterr()
        return SimpleNamespace(code=ended.value.code or 0, out=out, err=err)

    return cli

"""ale-py's Gymnasium env on the native engine."""

from typing import Any

import ale_py.env

from envserver.ale.interface import ALEInterface
from envserver.engines.alepy.original import ALEInterface as Original


class AtariEnv(ale_py.env.AtariEnv):
    """All of it is ale-py's own code, but for the `ale` that its constructor makes."""

    def __setattr__(self, name: str, value: Any) -> None:
        constructing = name == "ale" and name not in vars(self) and type(value) is Original
        super().__setattr__(name, ALEInterface() if constructing else value)

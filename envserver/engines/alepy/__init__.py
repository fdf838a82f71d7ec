"""The engine that runs on ale-py."""

import ale_py  # noqa: F401 - first, for the reason given in envserver/ale/__init__.py

"""The log of a server's processes."""

import logging


def log_to_stderr(role: str, level: int = logging.INFO) -> None:
    logging.basicConfig(
        level=level,
        format=f"%(asctime)s envserver {role} %(process)d %(levelname)s %(message)s",
        datefmt="%Y-%m-%d %H:%M:%S",
    )

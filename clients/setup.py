"""What pyproject.toml cannot say: a C extension that may fail to build."""

import os

from setuptools import Extension, setup

SOURCE = "envserver_client/protocol/_stream.c"
OPTIONAL = not os.environ.get("ENVSERVER_REQUIRE_NATIVE")

setup(
    ext_modules=[
        Extension(
            "envserver_client.protocol._stream",
            [SOURCE],
            extra_compile_args=["-DNDEBUG"],
            optional=OPTIONAL,
        )
    ]
)

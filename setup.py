"""What pyproject.toml cannot say: two package roots, and C extensions that may fail to build."""

import os
from pathlib import Path

from setuptools import Extension, find_packages, setup

NATIVE = Path("envserver/native")
OPTIONAL = not os.environ.get("ENVSERVER_REQUIRE_NATIVE")

# The pixel kernel must round as OpenCV does, so no multiply and add may be fused.
FLAGS = ["-O2", "-std=gnu11", "-Wall", "-Wextra", "-ffp-contract=off", "-fvisibility=hidden"]

setup(
    packages=[
        *find_packages(include=["envserver", "envserver.*"]),
        *find_packages("clients", include=["envserver_client*"]),
    ],
    package_dir={"envserver": "envserver", "envserver_client": "clients/envserver_client"},
    package_data={"": ["py.typed", "*.pyi", "*.json", "static/*"]},
    include_package_data=False,
    ext_modules=[
        Extension(
            "envserver.native._core",
            sources=sorted(map(str, NATIVE.rglob("*.c"))),
            depends=sorted(map(str, NATIVE.rglob("*.h"))),
            extra_compile_args=FLAGS,
            optional=OPTIONAL,
        ),
        Extension(
            "envserver_client.protocol._stream",
            sources=["clients/envserver_client/protocol/_stream.c"],
            extra_compile_args=FLAGS,
            optional=OPTIONAL,
        ),
    ],
)

"""What pyproject.toml cannot say: a C extension that may fail to build."""

from setuptools import Extension, setup

SOURCE = "envserver_client/protocol/_stream.c"

setup(ext_modules=[Extension("envserver_client.protocol._stream", [SOURCE], optional=True)])

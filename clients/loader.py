"""Installed as envserver_client.py, which puts the real package in its own place.

The distribution envserver installs the folder envserver_client/, and pip would delete it with
either of two distributions that listed its files. So this one keeps its copy apart. Python prefers
a folder to a module, so where both are installed, the server runs with its own copy.
"""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec

spec = PathFinder.find_spec(__name__, [os.path.join(os.path.dirname(__file__), "envserver-client")])
sys.modules[__name__] = module_from_spec(spec)
spec.loader.exec_module(sys.modules[__name__])

"""Python runs this at its start under `envserver run`.

It has ale-py and EnvPool patched as they are imported. It imports next to nothing, and may find
itself in a Python of another version or environment.
"""

import os
import sys
from importlib.machinery import ModuleSpec

_PATCHES = {"ale_py": "envserver.ale.patch", "envpool.registration": "envserver.envpool"}


class _Finder:
    def find_spec(self, name: str, path: None, target: None = None) -> "ModuleSpec | None":
        if name not in (*_PATCHES, "envpool"):
            return None
        others = (each for each in sys.meta_path if not isinstance(each, _Finder))
        spec = next(filter(None, (each.find_spec(name, path) for each in others)), None)
        if spec is None and name != "ale_py":
            return ModuleSpec(name, _WithoutEnvPool(), is_package=name == "envpool")  # type: ignore[arg-type]
        if spec is None or spec.loader is None or name not in _PATCHES:
            return spec
        execute = spec.loader.exec_module

        def execute_and_patch(module: object) -> None:
            execute(module)  # type: ignore[arg-type]
            _patch(name)

        spec.loader.exec_module = execute_and_patch  # type: ignore[method-assign]
        return spec


class _WithoutEnvPool:
    def create_module(self, spec: ModuleSpec) -> None:
        pass

    def exec_module(self, module: object) -> None:
        from envserver.envpool import fill

        fill(vars(module))


def _patch(name: str) -> None:
    try:
        import envserver
    except ModuleNotFoundError as error:
        return _say_not_patched(name, error)
    try:
        __import__(_PATCHES[name])
        sys.modules[_PATCHES[name]].patch()
    except envserver.EnvServerError as error:
        _say_not_patched(name, error)


def _say_not_patched(name: str, error: Exception) -> None:
    library = "ale-py" if name == "ale_py" else "EnvPool"
    print(f"envserver: {sys.executable} keeps {library}'s own emulator: {error}", file=sys.stderr)


def _run_hidden_sitecustomize() -> None:
    """Leave `sys.path` as it would have been, and run any module that this one has hidden."""
    here = os.path.dirname(__file__)
    sys.path[:] = [entry for entry in sys.path if entry != here]
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ModuleNotFoundError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, ours)


sys.meta_path.insert(0, _Finder())  # type: ignore[arg-type]
_run_hidden_sitecustomize()

"""Steps from inside JAX's compiled programs. Only `xla()` imports these modules."""

try:
    import jax  # noqa: F401
except ModuleNotFoundError as missing:
    raise ImportError("xla() needs JAX. Run `pip install jax`.") from missing

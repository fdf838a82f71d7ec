"""Steps from inside JAX's compiled programs. Only `xla()` imports these modules."""

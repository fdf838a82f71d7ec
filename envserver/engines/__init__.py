"""Emulators behind one batched interface, which `base` states."""

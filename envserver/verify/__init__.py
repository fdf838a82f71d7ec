"""Plays the native engine beside ale-py and reports the first thing that differs."""

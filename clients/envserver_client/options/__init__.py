"""The arguments and options that users give, and their checks."""

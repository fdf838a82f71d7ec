"""The client of envserver."""

"""Programs for building envserver."""

"""The sets of games on which papers report."""

from envserver_client.suites import ATARI_5, ATARI_57, ATARI_100K

__all__ = ["ATARI_5", "ATARI_57", "ATARI_100K"]

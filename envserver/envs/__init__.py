"""Environments: games, profiles, episode rules and pixels. Nothing here sees a socket."""

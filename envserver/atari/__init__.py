"""Atari envs: profiles, episode rules and pixels, over either engine."""

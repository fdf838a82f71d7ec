"""Recordings: a pool's starting states and its orders, from which it is played again."""

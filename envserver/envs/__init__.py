"""Shards of any envs, with their autoreset and frame stacks. Nothing here sees a socket."""

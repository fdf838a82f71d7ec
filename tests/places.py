"""The two kinds of pool, for tests that hold of both."""

from dataclasses import dataclass

from envserver_client.connecting import connect_or_make


@dataclass(frozen=True)
class Place:
    """Where envs run: on this daemon, or, with no address, in this process."""

    address: str | None

    def options(self, shards=1):
        if self.address is None:
            return {"address": None, "num_workers": 0, "num_threads": shards}
        return {"address": self.address, "num_workers": shards}

    def open(self, env_id, num_envs=None, shards=1, **options):
        return connect_or_make(env_id=env_id, num_envs=num_envs, **self.options(shards), **options)

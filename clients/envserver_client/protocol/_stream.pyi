from envserver_client.protocol.frames import Bytes

def advance(
    ring: Bytes, count: int, oldest: int, deltas: Bytes, out: Bytes, past_cache: bool, /
) -> None: ...

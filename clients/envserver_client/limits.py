"""The fixed limits, each well above real use. docs/security.md lists them."""

HEADER_BYTES = 4096
REQUEST_BYTES = 32 << 20
REPLY_BYTES = 16 << 30
PARTS = 4096
"""Parts in one request. A reply may have one for each env."""
WINDOW = 8
"""Requests in flight to one worker."""
BROKER_DOCUMENT_BYTES = 1 << 20
DOCUMENT_BYTES = 16 << 20
AUX_BYTES = 1 << 30
"""The infos of one reply, decompressed."""
ENVS = 65_536
WORKERS = 4096
FRAME_STACK = 64
FRAME_SKIP = 1000
NOOP_MAX = 10_000
SCREEN_SIZE = 1024
NAME_LENGTH = 200
TRANSITIONS = 1 << 30
"""In a replay buffer."""
SAMPLES = 1 << 24

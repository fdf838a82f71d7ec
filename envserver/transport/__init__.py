"""The listening end of a connection, and the keys that guard it."""

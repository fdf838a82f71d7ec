"""What the client and the server must agree on. docs/protocol.md specifies it."""

"""The connecting end of a connection: addresses, keys and sockets."""

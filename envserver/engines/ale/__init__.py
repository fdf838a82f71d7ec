"""The engine that runs on ale-py."""

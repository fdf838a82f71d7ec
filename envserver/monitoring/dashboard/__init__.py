"""The live page, the metrics and the health check: a process beside the broker."""

"""The worker: one process for each shard, which answers its learner's requests."""

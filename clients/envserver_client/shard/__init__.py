"""The exchange with one shard's worker, and what happens when it fails."""

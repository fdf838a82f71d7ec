"""Frame stacks, and the deltas that carry their new frames."""

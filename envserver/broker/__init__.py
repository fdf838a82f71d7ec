"""The broker: one process for each machine, which starts, watches and stops workers."""

"""The target-neutral loop IR, and the passes that build it."""

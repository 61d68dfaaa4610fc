"""phasewatch.toml: its keys, reading it, and the cases that it describes."""

"""Measuring two versions of the code in one job, until their comparison is settled.

`worktree` checks the base out, and `elsewhere` points the head's commands at it. `sequential` adds
runs while the verdict is in doubt, and `provenance` proves after each that a side ran its own code.
Some changes cannot show in the runs: `edits` finds those of the settings, and `unmeasured` those
that a stale build, an old file in the head, or a shared install or system hides.
"""

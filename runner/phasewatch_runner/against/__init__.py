"""Measuring two versions of the code in one job, until their comparison is settled.

`worktree` checks the base out, and `elsewhere` points the head's commands at it. `sequential` adds
runs while the verdict is in doubt, and `provenance` proves after each that a side ran its own code.
The sides share their settings and dependencies, so `edits` and `requirements` find changes there.
"""

"""Comparing results. docs/verdict.md explains the method; `compare.py` is the way in."""

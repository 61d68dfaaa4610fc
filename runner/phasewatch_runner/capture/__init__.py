"""One run of a case: its settings and a checkout go in, and a result with one run comes out.

`commands` makes the command line, `starting` its environment, and `processes` runs it and leaves
nothing behind. `watch` and `witness` look on meanwhile. `profiler` joins these and reads the trace.
`printed` does so for a case that prints a table, and `lifetime` for one with no ranges.
"""

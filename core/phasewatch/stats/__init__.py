"""Statistics on arrays. Nothing here knows of phases, traces or reports.

For two sides, with an array of series × runs:

1. `design` says which run is whose, and estimates each series' difference (Student, Welch, Yuen).
2. `jobs` adds the variance between jobs, which it learns from history.
3. `controls` first takes out the noise that a series shares with others (control variates).
4. `common_mode` finds the change that all series share, which control variates would cancel.
5. `estimates` holds the outcome, and gives p-values and intervals.

For one long history, `despiking`, `ramps` and `change_points` find the lasting changes.
`tuning` has the constants of all of these, and of the stages that build on them.
"""

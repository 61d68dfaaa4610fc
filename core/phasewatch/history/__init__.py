"""Steps and creep in the history of a case. `steps.find_steps` joins these stages:

1. `panel` makes a series of logarithms for each part of each phase, the unmarked time and the
   total. It regresses the median phase's noise out of them, but leaves in that phase's lasting
   changes. `stats.change_points` then finds the changes of each series.
2. `events` joins the changes whose ranges of commits overlap or touch.
3. `ledgers` hands each event to `attribution`, as a comparison does. The policy's thresholds apply
   as there, and a muted phase still explains the waits that it causes.
4. `metrics` adds the figures other than time that have got worse for good.
5. `alarms` joins the regressions of single verdicts, and sees which slowdowns were undone.

docs/steps.md has the search's limits.
"""

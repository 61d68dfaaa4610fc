"""From events in time to the figures of a run. Nothing here knows a file format.

`process.summarise` takes the `events` of one process through these stages:

1. `waits` cuts out lockstep's pauses, and `names` folds the names that vary.
2. `nesting` finds each thread's tree, and `tree` joins those into phases.
3. `attribution` gives GPU work and waiting to ranges, with what `idling` and `pools` infer.
4. `critical_path` tells hidden work from exposed, and `unmarked` finds the time of no range.
5. `columns`, `spreads` and `kernels` sum it up, and `checks` adds the warnings.
"""

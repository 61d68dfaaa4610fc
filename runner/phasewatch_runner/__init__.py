"""What runs on the GPU machine: a checkout and its settings go in, and a result comes out.

1. `cli` reads the command, `config` the cases, and `sessions` sets up a job for them.
2. `job` builds and runs each case through `capture`, on one checkout or, with `against`, on two.
   Two sides may take turns in `lockstep`. `records` makes the result from the runs.
3. `explaining` samples a slower case, and names its functions.
4. `upload_context` finds out which commit it is, from git and `ci`. `upload` sends the result, or
   leaves it in the `spool`. In a workflow, `github` does both, or comments by itself.

`bisecting` repeats the second stage over a line of commits.
"""

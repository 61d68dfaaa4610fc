"""Whether a project's baseline branch is well: one answer, for every page, route and message.

`reports` reads what each testbed last said of each case. `mixing` finds the cases whose jobs
differ. `status` adds the open steps, and decides.
"""

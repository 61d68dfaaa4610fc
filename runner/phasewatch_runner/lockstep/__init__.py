"""Both sides of a comparison alive at once, taking turns, so that they meet the same machine.

`pairs` starts the two and returns a run of each, or says why that cannot be fair. `turns` decides
who runs and for how long. Each `side` gets its turns through a `gate`, whose other end, gate.c, is
inside the program. `helpers` watches its other threads. `clock` serves programs with no ranges.
`layout` gives two Pythons the same addresses.
"""

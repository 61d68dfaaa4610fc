"""Two results go in, and the facts of a `Comparison` come out. `reports` puts them into words.

`compare` decides which cases can be compared, and passes each through these stages, once:

1. `common_ground` keeps what both sides measured, and gives them the same start-up and queued work.
2. `align` lines up the runs of both sides and of history over one list of phases.
3. `series` takes from them a series for each part of each phase's own time.
4. `effects` tests all series at once, with `stats`, and fills in a ledger.
5. `attribution.origins` traces the effects to their origins, and balances the books.
6. `findings` explains each origin, with a cause from `causes`. `figures` tests what is not a time.
7. `verdict` asks whether the evidence allows an all-clear, given the warnings of `checks`, and
   those of `outside` about the time that the total leaves out.

`outcome` has the models of what comes out. docs/method.md gives the formulas.
"""

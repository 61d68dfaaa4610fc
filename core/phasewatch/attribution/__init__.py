"""From effects to origins: which changes of series are findings, and which only follow from others.

Comparisons and steps on main both fill in a `ledger.Ledger`, and call `origins.attribute`:

1. `transfers` nets out time that only moved, between phases or into new ranges. A fall pays once.
   At the ends of a run it asks `margins` whether a new range only marks old code.
2. `shared` takes a change that all phases share as one origin, beside those that stand out.
3. `waiting` keeps waiting and communication only as far as no work explains them.
4. `exposure` traces such waiting back to work that other work no longer hides.
5. `ranks` charges a phase that only some ranks have gained with the delay that it causes.
6. `origins` puts the rest at its place in the tree, asks the total for what no phase shows, and
   balances the books.
"""

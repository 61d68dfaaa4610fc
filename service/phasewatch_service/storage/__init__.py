"""The database: its tables, and how to open it. The subjects' tables follow the same plan:

- Each result is stored whole and never changed, so all else can be derived from it again.
- Its comparison is made once, at upload, so that a page reads no history. The base commits that it
  still lacks are stored with it, so that a late baseline can find the comparisons to redo.
- Each commit has a position on its branch, so a trend is a range of positions.
- Each case has an uncompressed summary with one record for each phase. SQL can cut one phase out of
  many such summaries, which saves a row for every phase.
- Each case's verdict is stored apart, so that health and steps open no comparison.

An upload is compared outside any transaction, and then written in one, under a lock on its project.
"""

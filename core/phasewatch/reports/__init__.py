"""Results and comparisons as people and programs read them. All wording is here.

`wording` makes sentences of a comparison's facts, with `phrases`, `details` and `reasons`. Then
`terminal`, `markdown` or `html` lays it out. `overview` and `tree_text` show a single result.
"""

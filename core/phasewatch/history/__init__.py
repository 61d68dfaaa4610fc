"""Steps and creep in the history of a case. docs/steps.md explains the method."""

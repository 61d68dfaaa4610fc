"""The phasewatch service: stores results, compares them with their baseline, and reports."""

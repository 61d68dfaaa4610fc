"""Speed, memory and accuracy, measured. docs/benchmarks.md has the figures and the methods."""

"""What `make demo`, the tests and the benchmarks stand on. None of it is installed."""

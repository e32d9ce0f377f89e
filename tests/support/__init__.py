"""What the tests and benchmarks share, a module for each job."""

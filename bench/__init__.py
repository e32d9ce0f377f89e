"""Benchmarks. A suite is a module of bench/suites with `def run() -> Iterator[Table]`."""

"""Benchmarks. A suite is a module of bench/suites with `def run() -> Iterator[Table]`."""

import support  # noqa: F401 (it turns off the runtimes' telemetry)

"""What the tests and benchmarks share, a module for each job."""

import os

# Before any runtime is imported, here or in a child process.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

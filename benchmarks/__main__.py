"""`python -m benchmarks [NAME...]` prints the tables of docs/performance.md. Run it alone."""

import os
import sys
from importlib import import_module

ALL = [
    "scorer",
    "live",
    "gateway",
    "rescore",
    "commands",
    "isolation",
    "features",
    "readers",
    "dashboard",
]
ALL += ["retention"]

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
names, sys.argv[1:] = sys.argv[1:] or ALL, []
for name in names:
    import_module(f"benchmarks.{name}").main()

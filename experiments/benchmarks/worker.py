"""Time the fits in a pickled list of (X, y, parameters), and write seconds.json.

This script also runs under another installation's interpreter, so it imports only `rfesvm.RFESVM`.
"""

import json
import pickle
import sys
from pathlib import Path
from time import perf_counter

from threadpoolctl import threadpool_limits

from rfesvm import RFESVM


def time_fit(X, y, parameters):
    # Version 0.1.0 has no `scaling` parameter, and always standardizes.
    supported = {key: value for key, value in parameters.items() if key in RFESVM().get_params()}
    start = perf_counter()
    RFESVM(**supported).fit(X, y)
    return perf_counter() - start


if __name__ == "__main__":
    cases = pickle.loads(Path(sys.argv[1]).read_bytes())
    with threadpool_limits(1):
        time_fit(*cases[0])  # Loads the compiled solver.
        durations = [time_fit(*case) for case in cases]
    Path("seconds.json").write_text(json.dumps(durations))

"""Time the calls in a pickled list of (X, y, parameters, is_nested), and write seconds.json.

This script also runs under another installation's interpreter, so it imports only released names.
"""

import json
import pickle
import sys
from pathlib import Path
from time import perf_counter

from threadpoolctl import threadpool_limits

from rfesvm import RFESVM, nested_estimate


def time_case(X, y, parameters, is_nested):
    selector, start = RFESVM(**parameters), perf_counter()
    if is_nested:
        nested_estimate(selector, X, y, baselines=[])
    else:
        selector.fit(X, y)
    return perf_counter() - start


if __name__ == "__main__":
    cases = pickle.loads(Path(sys.argv[1]).read_bytes())
    with threadpool_limits(1):
        time_case(*cases[0])  # Loads the compiled solver.
        durations = [time_case(*case) for case in cases]
    Path("seconds.json").write_text(json.dumps(durations))

"""Score a round's candidates in chunks, in parallel when the round is long enough."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from math import ceil
from time import perf_counter

import numpy as np
from joblib import effective_n_jobs

from rfesvm.core.arrays import Floats, Indices
from rfesvm.core.backend import Backend, Parallelism, Parent, WarmStarter
from rfesvm.core.kernels import Kernel
from rfesvm.core.problem import Problem
from rfesvm.metrics.metric import Scorer
from rfesvm.parallel import ThreadPool, is_on_cluster, run_jobs

# Compiled code does not receive SIGINT, so this bounds the latency of Ctrl-C.
MAX_CHUNK_SECONDS = 0.25
MAX_CHUNK_VALUES = 1_000_000
# A shorter chunk costs more to dispatch to another worker than to score.
MIN_PARALLEL_SECONDS = {"threads": 0.0005, "processes": 0.05}


class CandidateScorer:
    """Scores candidates in chunks whose size follows from the duration of the previous ones."""

    def __init__(
        self, backend: Backend, kernel: Kernel, scorer: Scorer, n_jobs: int | None
    ) -> None:
        self._backend, self._scorer = backend, scorer
        self._n_workers = 1 if n_jobs == 1 else effective_n_jobs(n_jobs)
        # The native backend delegates a non-convex kernel to its fallback.
        solver = backend if kernel.is_convex else getattr(backend, "fallback", backend)
        self._parallelism: Parallelism = "processes" if is_on_cluster() else solver.parallelism
        n_values = len(scorer.target.y) * scorer.target.n_outputs
        self._max_chunk_size = MAX_CHUNK_VALUES / max(n_values, 1)
        self._seconds_per_candidate = MAX_CHUNK_SECONDS
        self._pool = ThreadPool(self._n_workers)

    def close(self) -> None:
        self._pool.close()

    def score_subset(self, solver: WarmStarter, problem: Problem, features: Indices) -> Floats:
        """Fit one subset with `solver`, and return its score."""
        start = perf_counter()
        _, decisions = solver.fit_and_hold_out(problem, features, self._scorer.signs_only)
        self._seconds_per_candidate = max(perf_counter() - start, 1e-7)
        return self._scorer(decisions)

    def score_candidates(
        self, problem: Problem, parent: Parent, changes: Indices, on_chunk: Callable[[int], None]
    ) -> Floats:
        """Return the score of each change. `on_chunk` receives the size of each finished chunk."""
        task = partial(_score_chunk, self._backend, problem, self._scorer, parent, changes)
        chunks = list(self._split_into_chunks(len(changes)))
        if self._n_workers == 1 or len(chunks) == 1:
            results: Iterable[tuple[slice, Floats, float]] = map(task, chunks)
        elif self._parallelism == "processes":
            results = run_jobs(task, chunks, self._n_workers, "processes")
        else:
            results = self._pool.map_unordered(task, chunks)
        scores, seconds = np.empty(len(changes)), 0.0
        for chunk, chunk_scores, chunk_seconds in results:
            scores[chunk] = chunk_scores
            seconds += chunk_seconds
            on_chunk(len(chunk_scores))
        self._seconds_per_candidate = max(seconds / len(changes), 1e-7)
        return scores

    def _split_into_chunks(self, count: int) -> Iterator[slice]:
        """With several workers the chunks shrink, so that all workers finish together."""
        max_size = min(self._max_chunk_size, MAX_CHUNK_SECONDS / self._seconds_per_candidate)
        min_size = MIN_PARALLEL_SECONDS[self._parallelism] / self._seconds_per_candidate
        start = 0
        while start < count:
            size = remaining = count - start
            if self._n_workers > 1 and remaining > 2 * min_size:
                size = ceil(max(min_size, remaining / (self._n_workers + 1)))
            size = min(size, ceil(max_size))
            yield slice(start, start + size)
            start += size


def _score_chunk(
    backend: Backend,
    problem: Problem,
    scorer: Scorer,
    parent: Parent,
    changes: Indices,
    chunk: slice,
) -> tuple[slice, Floats, float]:
    start = perf_counter()
    scores = scorer(backend.held_out(problem, parent, changes[chunk], scorer.signs_only))
    return chunk, scores, perf_counter() - start

"""The solver's inner loops, over vectors whose length is a multiple of `WIDTH`."""

from math import factorial, inf, log

from rfesvm.native.intrinsics import (
    WIDTH,
    FloatPointer,
    IndexPointer,
    Lanes,
    broadcast_scalar,
    embed_indices,
    extract_largest,
    inline_jit,
    jit,
    load_lanes,
    merged_jit,
    multiply_add,
    offset_pointer,
    select_if_less,
    shift_into_exponent,
    store_lanes,
    take_absolute,
    take_maximum,
)
from rfesvm.native.state import BATCH_SIZE, SolverState

# Keeps a zero with an embedded index out of the subnormal range, which a processor may flush.
TINY = 1e-290

_TAYLOR_COEFFICIENTS = tuple(1 / factorial(power) for power in range(12, -1, -1))
_LN2 = log(2)
# Adding this rounds to an integer k, and leaves k + 1023, the exponent of 2**k, in the low bits.
_ROUNDING_OFFSET = 1.5 * 2**52 + 1023


@merged_jit
def compute_exp(x: Lanes) -> Lanes:
    """Return eˣ = 2ᵏ·eʳ for x ≤ 0, with |r| ≤ ln 2 / 2. The absolute error is below 1e-15."""
    x = take_maximum(x, -700.0)
    shifted = multiply_add(x, 1 / _LN2, _ROUNDING_OFFSET)
    remainder = multiply_add(shifted - _ROUNDING_OFFSET, -_LN2, x)
    series = broadcast_scalar(0.0)
    for coefficient in _TAYLOR_COEFFICIENTS:
        series = multiply_add(series, remainder, coefficient)
    return series * shift_into_exponent(shifted)


@inline_jit
def copy_vector(out: FloatPointer, source: FloatPointer, length: int) -> None:
    for i in range(0, length, WIDTH):
        store_lanes(out, i, load_lanes(source, i))


@inline_jit
def add_scaled(
    out: FloatPointer, base: FloatPointer, factor: float, vector: FloatPointer, length: int
) -> None:
    """Set out = base + factor·vector."""
    for i in range(0, length, WIDTH):
        store_lanes(out, i, multiply_add(factor, load_lanes(vector, i), load_lanes(base, i)))


@jit
def add_combination(
    out: FloatPointer,
    base: FloatPointer,
    factors: FloatPointer,
    vectors: FloatPointer,
    count: int,
    length: int,
) -> None:
    """Set out = base + Σ factors[k]·vectors[k] over `count` adjacent vectors."""
    unrolled_length = length - length % (4 * WIDTH)
    # Four independent sums hide the latency of the addition.
    for i in range(0, unrolled_length, 4 * WIDTH):
        sum0, sum1 = load_lanes(base, i), load_lanes(base, i + WIDTH)
        sum2, sum3 = load_lanes(base, i + 2 * WIDTH), load_lanes(base, i + 3 * WIDTH)
        for k in range(count):
            factor, start = factors[k], k * length + i
            sum0 = multiply_add(factor, load_lanes(vectors, start), sum0)
            sum1 = multiply_add(factor, load_lanes(vectors, start + WIDTH), sum1)
            sum2 = multiply_add(factor, load_lanes(vectors, start + 2 * WIDTH), sum2)
            sum3 = multiply_add(factor, load_lanes(vectors, start + 3 * WIDTH), sum3)
        store_lanes(out, i, sum0)
        store_lanes(out, i + WIDTH, sum1)
        store_lanes(out, i + 2 * WIDTH, sum2)
        store_lanes(out, i + 3 * WIDTH, sum3)
    for i in range(unrolled_length, length, WIDTH):
        sum0 = load_lanes(base, i)
        for k in range(count):
            sum0 = multiply_add(factors[k], load_lanes(vectors, k * length + i), sum0)
        store_lanes(out, i, sum0)


@merged_jit
def add_stack_to_columns(state: SolverState, samples: IndexPointer, depth: int) -> None:
    """Add Σ factors[k, q]·stack[k] to the cached column of samples[q], for four values of q."""
    length, stack, factors, offsets = state.length, state.stack, state.factors, state.row_offsets
    out0 = offset_pointer(state.tableau_columns, offsets[samples[0]])
    out1 = offset_pointer(state.tableau_columns, offsets[samples[1]])
    out2 = offset_pointer(state.tableau_columns, offsets[samples[2]])
    out3 = offset_pointer(state.tableau_columns, offsets[samples[3]])
    for i in range(0, length, WIDTH):
        sum0, sum1 = load_lanes(out0, i), load_lanes(out1, i)
        sum2, sum3 = load_lanes(out2, i), load_lanes(out3, i)
        for k in range(depth):
            lanes = load_lanes(stack, k * length + i)
            sum0 = multiply_add(factors[BATCH_SIZE * k], lanes, sum0)
            sum1 = multiply_add(factors[BATCH_SIZE * k + 1], lanes, sum1)
            sum2 = multiply_add(factors[BATCH_SIZE * k + 2], lanes, sum2)
            sum3 = multiply_add(factors[BATCH_SIZE * k + 3], lanes, sum3)
        store_lanes(out0, i, sum0)
        store_lanes(out1, i, sum1)
        store_lanes(out2, i, sum2)
        store_lanes(out3, i, sum3)


@merged_jit
def find_worst_violation(state: SolverState) -> tuple[float, int]:
    """Return the largest distance of a value beyond its bounds, and its index."""
    value, lower, upper, mask = state.value, state.lower, state.upper, state.index_mask
    worst = broadcast_scalar(0.0)
    for i in range(0, state.length, WIDTH):
        values = load_lanes(value, i)
        excess = take_maximum(load_lanes(lower, i) - values, values - load_lanes(upper, i))
        worst = take_maximum(worst, embed_indices(excess, i, mask))
    return extract_largest(worst, mask)


@inline_jit
def find_blocking_constraint(
    state: SolverState, direction: float, min_rate: float, is_free_only: bool
) -> tuple[float, int]:
    """Return the largest t that keeps value + t·direction·rates in bounds, and the blocking index.

    Rates up to `min_rate` count as zero. The result is (inf, -1) if nothing blocks.
    """
    value, lower, upper, rates = state.value, state.lower, state.upper, state.rates
    nearest, mask = broadcast_scalar(-inf), state.index_mask
    for i in range(0, state.length, WIDTH):
        low, high, rate = load_lanes(lower, i), load_lanes(upper, i), load_lanes(rates, i)
        rate = rate * direction
        step = (select_if_less(rate, 0.0, low, high) - load_lanes(value, i)) / rate
        step = select_if_less(min_rate, take_absolute(rate), take_maximum(TINY, step), inf)
        if is_free_only:
            step = select_if_less(take_absolute(high * low), TINY, step, inf)
        nearest = take_maximum(nearest, embed_indices(step * -1.0, i, mask))
    negated_step, j = extract_largest(nearest, mask)
    if negated_step == -inf:
        return inf, -1
    # The embedded index perturbed the step, so it is recomputed.
    exact_rate = direction * rates[j]
    return max(((lower[j] if exact_rate < 0 else upper[j]) - value[j]) / exact_rate, 0.0), j

"""The memory layout of the compiled solver."""

from rfesvm.native.intrinsics import FloatPointer, IndexPointer, make_struct_cast

LINEAR, RBF, POLY = range(3)
# `cache_columns` fills this many tableau columns in one pass over the stack.
BATCH_SIZE = 4
# The `depth` of a solution that SMO finished.
NO_TABLEAU = 2**40


class SolverState:
    """The struct that every compiled function receives. `engine.Workspace` owns its memory.

    A *vector* has `length` entries: one for each sample, one for the intercept, then padding.
    """

    n_samples: int  # also the index of the intercept
    length: int  # a multiple of WIDTH above n_samples
    index_mask: int  # the bits that an index below `length` occupies

    # The problem.
    columns: FloatPointer  # (n_columns, n_samples), not padded
    feature_starts: IndexPointer
    held: IndexPointer
    held_starts: IndexPointer
    removed: IndexPointer
    removed_starts: IndexPointer
    max_path_support: int  # with more support vectors, folds do not use `path.remove_samples`
    kernel_type: int
    degree: int
    fixed_gamma: float  # 0 means 1 / (the candidate's column count)
    coef0: float

    # The parent's inner products: see `gram.Gram`.
    gram: FloatPointer
    is_factored: int
    n_parent_columns: int

    # The candidate's kernel.
    changed_columns: FloatPointer  # a vector for each column of the added or removed feature
    n_changed_columns: int
    change_sign: float
    gamma: float
    scale: float  # a typical k(x, x), by which the kernel is divided
    squared_norms: FloatPointer
    diagonal: FloatPointer

    # A FIFO cache. Sample j has a kernel row and a tableau column, both at `row_offsets[j]`.
    kernel_rows: FloatPointer
    tableau_columns: FloatPointer
    cache_capacity: int
    row_offsets: IndexPointer
    row_stamps: IndexPointer  # the value of `next_stamp` when the row was computed
    next_stamp: int
    min_valid_stamp: int
    column_depths: IndexPointer  # the number of pivots applied to the cached column

    # The tableau.
    stack: FloatPointer  # a vector for each pivot
    stack_capacity: int
    pivot_factors: FloatPointer  # −1 / pivot
    depth: int
    base_depth: int  # the pivots below this depth outlast the current fold
    min_pivot: float

    # The dual problem of one output: see `constraints`.
    targets: FloatPointer
    min_beta: FloatPointer
    max_beta: FloatPointer
    epsilon: float
    tolerance: float
    remaining_steps: int

    # Its solution: see `constraints`. The four vectors are adjacent, and `saved` holds their copy.
    value: FloatPointer
    lower: FloatPointer
    upper: FloatPointer
    beta: FloatPointer
    saved: FloatPointer
    n_free: int

    # Scratch space.
    rates: FloatPointer
    fitted: FloatPointer
    zeros: FloatPointer
    factors: FloatPointer
    column_factors: FloatPointer
    queue: IndexPointer
    subproblem_address: int  # a second state, for SMO's working set


cast_to_state = make_struct_cast(SolverState.__annotations__)

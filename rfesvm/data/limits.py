"""Size limits, checked before the memory is allocated."""

from rfesvm.errors import InputError

MAX_SAMPLES = 10_000
MAX_FEATURES = 100_000
MAX_BYTES = 1_000_000_000
MAX_TEXT_BYTES = 200_000_000  # of a Parquet file, with its dictionaries expanded
MAX_SHEET_CELLS = 20_000_000  # of the bounding rectangle of a mostly empty sheet

# Allowance for titles, headers, labels and ids, before those rows and columns are identified.
_MARGIN = 1_000


def check_byte_count(byte_count: int) -> None:
    if byte_count > MAX_BYTES:
        raise InputError(f"The data exceed the limit of {MAX_BYTES / 1e9:g} GB uncompressed.")


def check_sample_count(
    sample_count: int, column_count: int, is_transposed: bool, margin: int = 0
) -> None:
    if sample_count <= MAX_SAMPLES + margin:
        return
    message = f"The table exceeds the limit of {MAX_SAMPLES:,} samples."
    if 1 < column_count <= MAX_SAMPLES and sample_count <= MAX_FEATURES + _MARGIN:
        message += (
            " If its rows are the samples, set data.transpose=false."
            if is_transposed
            else " If its rows are features, such as genes, set data.transpose=true."
        )
    raise InputError(message)


def check_feature_count(feature_count: int, margin: int = 0) -> None:
    if feature_count > MAX_FEATURES + margin:
        raise InputError(f"The table exceeds the limit of {MAX_FEATURES:,} features.")


def check_shape(row_count: int, column_count: int, transpose: bool | None = False) -> None:
    """Refuse a table that clearly exceeds a limit. `transpose=None` allows either orientation."""
    if transpose is None:
        transpose = row_count > column_count
    sample_count, feature_count = (row_count, column_count)[:: -1 if transpose else 1]
    check_sample_count(sample_count, feature_count, transpose, _MARGIN)
    check_feature_count(feature_count, _MARGIN)
    check_byte_count(8 * row_count * column_count)

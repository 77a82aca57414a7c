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


def check_sample_count(n_samples: int, n_columns: int, is_transposed: bool) -> None:
    if n_samples > MAX_SAMPLES:
        rows, value = ("the samples", "false") if is_transposed else ("features", "true")
        remedy = f" If its rows are {rows}, set data.transpose={value}." if n_columns > 1 else ""
        raise InputError(f"The table exceeds the limit of {MAX_SAMPLES:,} samples.{remedy}")


def check_feature_count(n_features: int) -> None:
    if n_features > MAX_FEATURES:
        raise InputError(f"The table exceeds the limit of {MAX_FEATURES:,} features.")


def check_shape(n_rows: int, n_columns: int) -> None:
    """Refuse a table that clearly exceeds a limit in either orientation."""
    short, long = sorted((n_rows, n_columns))
    if short > MAX_SAMPLES + _MARGIN or long > MAX_FEATURES + _MARGIN:
        raise InputError(
            f"The table exceeds the limit of {MAX_SAMPLES:,} samples, or the limit of "
            f"{MAX_FEATURES:,} features."
        )
    check_byte_count(8 * n_rows * n_columns)

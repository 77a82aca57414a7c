"""Generated classification data, shared by all tests."""

import numpy as np


def make_classification_data(
    n_samples=30, n_features=6, n_classes=2, shift=1.2, seed=0, *, class_sizes=None
):
    """Return standard normal `X` whose first two columns depend on the class codes `y`.

    Column 0 has mean `shift * y` and column 1 has mean `-shift * (y % 2)`. The classes are
    balanced and shuffled, unless `class_sizes` gives their sizes: then the rows are sorted by
    class, and `n_samples` and `n_classes` are ignored.
    """
    rng = np.random.default_rng(seed)
    if class_sizes is None:
        y = rng.permutation(np.arange(n_samples) % n_classes)
    else:
        y = np.repeat(np.arange(len(class_sizes)), class_sizes)
    X = rng.normal(size=(len(y), n_features))
    X[:, 0] += shift * y
    X[:, 1] -= shift * (y % 2)
    return X, y

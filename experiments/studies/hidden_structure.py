"""Noise with repeated subjects, rising ids or interpolated rows, in random layouts and orders."""

import string

import numpy as np
import pandas as pd

ID_FORMATS = (
    "{number}_{visit}",
    "{word}-{visit:02}",
    "sub-{number}_ses-{visit}_T1w",
    "{word}_{visit:02}.long.{word}_base",
    "v{visit}.{word}",
    "P{number}{letter}",
    "{number}{letter}",
    "{word}{visit}",
    "data/{word}/scan{visit}.nii.gz",
    "{number}{visit}",
    "{number}.{visit}",
)
SUBJECT_LAYOUTS = ("number", "word", "first row", "visit counter", *ID_FORMATS)
STRUCTURES = (*SUBJECT_LAYOUTS, "rising ids", "SMOTE")


def make_noise(rng, structure, correlation=0.7):
    """Return a table with one of `STRUCTURES`, whose classes are in `label`."""
    if structure in SUBJECT_LAYOUTS:
        return make_subjects(rng, structure, correlation=correlation)[0]
    return make_rising_ids(rng) if structure == "rising ids" else make_oversampled(rng)


def make_oversampled(rng, sizes=(50, 14), n_features=12, decimals=4):
    """Return noise whose smaller class was filled up by SMOTE. The index is SMOTE's."""
    from imblearn.over_sampling import SMOTE

    X, y = rng.normal(size=(sum(sizes), n_features)), np.repeat(["control", "case"], sizes)
    X, y = SMOTE(random_state=int(rng.integers(1000))).fit_resample(X, y)
    frame = pd.DataFrame(X.round(decimals)).add_prefix("f").assign(label=y)
    return frame.iloc[rng.permutation(len(frame))]


def make_word(rng):
    return "q" + "".join(rng.choice(list(string.ascii_lowercase), 6))


def make_subjects(rng, layout, n_subjects=24, n_features=12, correlation=0.7, sizes=(2, 4)):
    """Return a table of noise with the classes in `label`, and each row's subject."""
    counts = rng.integers(sizes[0], sizes[1] + 1, n_subjects)
    subjects = np.repeat(np.arange(n_subjects), counts)
    visits = np.concatenate([np.arange(1, count + 1) for count in counts])
    X = np.sqrt(correlation) * rng.normal(size=(n_subjects, n_features))[subjects]
    X += np.sqrt(1 - correlation) * rng.normal(size=X.shape)
    classes = np.arange(n_subjects) >= n_subjects / 2
    if rng.random() < 0.5:
        classes = rng.permutation(classes)
    numbers = rng.choice([0, 400, 70_000]) + np.cumsum(rng.integers(1, 30, n_subjects))
    if rng.random() < 0.3:
        numbers = rng.permutation(numbers)
    words = np.array([make_word(rng) for _ in range(n_subjects)])

    if layout == "number":
        ids = numbers[subjects]
    elif layout == "word":
        ids = words[subjects]
    elif layout == "first row":
        ids = np.where(visits == 1, (words if rng.random() < 0.5 else numbers)[subjects], None)
    elif layout == "visit counter":
        ids = visits
    else:
        ids = [
            layout.format(number=numbers[s], word=words[s], visit=v, letter=chr(96 + v))
            for s, v in zip(subjects, visits, strict=True)
        ]
    frame = _assemble_table(rng, X, classes[subjects], ids)
    if layout not in ("first row", "visit counter") and rng.random() < 0.5:
        order = rng.permutation(len(frame))
        return frame.iloc[order], subjects[order]
    return frame, subjects


def make_rising_ids(rng, n_rows=60, n_features=12):
    """Return a table of noise whose ids were assigned class by class."""
    ids = rng.choice([0, 400, 70_000]) + np.cumsum(rng.integers(1, rng.choice([3, 40]), n_rows))
    classes = np.arange(n_rows) >= n_rows / 2
    frame = _assemble_table(rng, rng.normal(size=(n_rows, n_features)), classes, ids)
    return frame.iloc[
        [np.arange(n_rows), np.arange(n_rows)[::-1], rng.permutation(n_rows)][rng.integers(3)]
    ]


def _assemble_table(rng, X, classes, ids):
    frame = pd.DataFrame(X.round(4), columns=[make_word(rng) for _ in range(X.shape[1])])
    frame.insert(rng.integers(frame.shape[1] + 1), make_word(rng), ids)
    frame.insert(rng.integers(frame.shape[1] + 1), "label", np.where(classes, "case", "control"))
    return frame

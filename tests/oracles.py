"""Reference results computed without rfesvm: brute-force LIBSVM refits and the KKT conditions."""

import warnings
from itertools import combinations

import numpy as np
from scipy.stats import norm, rankdata
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import pairwise_kernels
from sklearn.svm import SVC, SVR

# A decision value closer to 0 may have either sign: LIBSVM's own error is this large.
BOUNDARY_TOLERANCE = 0.005


def standardize_columns(X):
    return (X - X.mean(axis=0)) / X.std(axis=0, ddof=1)


def compute_normal_scores(X):
    return norm.ppf((rankdata(X, axis=0) - 0.5) / len(X))


def compute_blended_scores(X):
    clipped = standardize_columns(X).clip(-3, 3)
    return standardize_columns(compute_normal_scores(X)) + 3 * standardize_columns(clipped)


def make_loo_splits(n_samples):
    return [(np.delete(np.arange(n_samples), row), np.array([row])) for row in range(n_samples)]


def compute_refit_decisions(Z, y, splits, kernel="linear", gamma=None, **svc_parameters):
    """Return (held-out rows, pairs) from one SVC per split; positive for a pair's second class."""
    defaults = {"coef0": float(kernel == "poly"), "tol": 1e-5, "max_iter": 2_000_000}
    svc = SVC(kernel=kernel, gamma=gamma or 1 / Z.shape[1], decision_function_shape="ovo")
    svc.set_params(**defaults | svc_parameters)
    with warnings.catch_warnings(), config_context(skip_parameter_validation=True):
        warnings.simplefilter("ignore", ConvergenceWarning)
        parts = [svc.fit(Z[train], y[train]).decision_function(Z[test]) for train, test in splits]
    values = np.concatenate(parts)
    return values[:, None] if values.ndim == 1 else -values


def compute_svr_predictions(Z, y, splits, kernel="linear", **svr_parameters):
    """Return the held-out predictions of one SVR per split, with the midpoint of a free intercept.

    LIBSVM takes an end of that interval when rounding leaves a β just inside its bound.
    """
    defaults = {"gamma": "auto", "coef0": float(kernel == "poly"), "tol": 1e-6, "max_iter": 10**6}
    svr, parts = SVR(kernel=kernel, **defaults | svr_parameters), []
    for train, test in splits:
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            predictions = svr.fit(Z[train], y[train]).predict(Z)
        # The loss is flat between the two middle ends of the samples' tubes.
        ends = np.add.outer(y[train] - predictions[train], [-svr.epsilon, svr.epsilon])
        parts.append(predictions[test] + np.median(ends))
    return np.concatenate(parts)


def compute_svr_kkt_violation(Z, y, C, epsilon, coef, intercept, kernel):
    """Return the largest violation of the optimality conditions by an ε-SVR."""
    parameters = {"gamma": 1 / Z.shape[1], "degree": 3, "coef0": 1}
    errors = y - pairwise_kernels(Z, metric=kernel, filter_params=True, **parameters) @ coef
    errors -= intercept
    is_nonzero = np.abs(coef) > 1e-9 * np.abs(coef).max()
    return max(
        abs(coef.sum()) / C,
        np.abs(coef).max() / C - 1,
        (np.abs(errors) - epsilon)[np.abs(coef) < C * (1 - 1e-9)].max(initial=0),
        (epsilon - errors * np.sign(coef))[is_nonzero].max(initial=0),
    )


def compute_accuracy_bounds(decisions, y):
    """Return the lowest and highest accuracy that rows near a boundary allow."""
    n_classes = y.max() + 1
    votes = np.zeros((len(y), n_classes))
    for values, (first, second) in zip(decisions.T, combinations(range(n_classes), 2), strict=True):
        votes[np.arange(len(y)), np.where(values > 0, second, first)] += 1
    is_correct = votes.argmax(axis=1) == y
    is_ambiguous = (np.abs(decisions) < BOUNDARY_TOLERANCE).any(axis=1)
    return (is_correct & ~is_ambiguous).mean(), (is_correct | is_ambiguous).mean()


def iter_scored_subsets(selector):
    """Yield each subset that a fitted selector scored, as column indices, with its score."""
    subset = set()
    for round_ in selector.rounds_:
        if len(round_.scores) == 1:
            yield round_.features.tolist(), round_.score
        else:
            if selector.strategy == "forward":
                subset = set(round_.features.tolist()) - set(round_.changed.tolist())
            for candidate, score in zip(round_.candidates.tolist(), round_.scores, strict=True):
                yield sorted(subset ^ {candidate}), score
        subset = set(round_.features.tolist())


def assert_scores_match_refits(selector, X, y, splits=None, get_C=None, **svc_parameters):
    """Check every accuracy in the history. `get_C` maps a subset's size to its C."""
    splits = splits or make_loo_splits(len(y))
    held_out = np.concatenate([test for _, test in splits])
    for subset, score in iter_scored_subsets(selector):
        if get_C:
            svc_parameters["C"] = get_C(len(subset))
        Z = standardize_columns(X[:, subset])
        decisions = compute_refit_decisions(Z, y, splits, selector.kernel, **svc_parameters)
        lower, upper = compute_accuracy_bounds(decisions, y[held_out])
        assert lower - 1e-12 <= score <= upper + 1e-12, f"columns {subset}"


def compute_kkt_violation(Z, signs, costs, coef, intercept, kernel, gamma=None):
    """Return the largest violation of the optimality conditions by a two-class fit."""
    parameters = {"gamma": gamma or 1 / Z.shape[1], "degree": 3, "coef0": 1}
    margins = signs * (pairwise_kernels(Z, metric=kernel, filter_params=True, **parameters) @ coef)
    margins += signs * intercept
    relative_alpha = coef * signs / costs
    return max(
        abs(coef.sum()) / costs.max(),
        -relative_alpha.min(),
        relative_alpha.max() - 1,
        (1 - margins)[relative_alpha < 1 - 1e-9].max(initial=0),
        (margins - 1)[coef * signs > 1e-9 * np.abs(coef).max()].max(initial=0),
    )

import numpy as np
import pytest
from sklearn.svm import SVC

from rfesvm.core import sign_proof
from rfesvm.core.kernels import Kernel


def fit_svc(gram, signs, costs, tol=1e-6):
    svc = SVC(kernel="precomputed", tol=tol, max_iter=10**6).fit(gram, signs, sample_weight=costs)
    coef = np.zeros(len(signs))
    coef[svc.support_] = svc.dual_coef_[0]
    return coef, svc.intercept_[0]


def make_problem(seed, kernel):
    rng = np.random.default_rng(seed)
    signs = np.where(np.arange(24) < rng.integers(6, 13), 1.0, -1.0)
    X = rng.normal(size=(24, rng.integers(1, 12))) + rng.uniform(0, 0.7) * signs[:, None]
    X = X.round() if seed % 4 == 0 else X
    costs = 10 ** rng.uniform(-1, 1) * np.where(signs > 0, rng.uniform(0.5, 2), 1)
    return Kernel(kernel).matrix(X, X), signs, costs


def prove_signs(gram, signs, costs, tol=1e-6):
    coef, intercept = fit_svc(gram, signs, costs, tol)
    is_free = (coef != 0) & (np.abs(coef) < costs)
    operators = (lambda rows, columns: gram[np.ix_(rows, columns)]), (lambda left: left @ gram)
    return sign_proof.prove_held_out_signs(*operators, signs, costs, coef, intercept, is_free)


# The proof must hold for an inexact fit too.
@pytest.mark.parametrize("tol", [1e-6, 0.05])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_prove_held_out_signs_equal_signs_of_refits(kernel, tol):
    n_proven = 0
    for seed in range(25):
        gram, signs, costs = make_problem(seed, kernel)
        proven_signs = prove_signs(gram, signs, costs, tol)
        for sample in np.flatnonzero(proven_signs):
            train = np.arange(len(signs)) != sample
            coef, intercept = fit_svc(gram[train][:, train], signs[train], costs[train])
            assert np.sign(gram[sample, train] @ coef + intercept) == proven_signs[sample]
            n_proven += 1
    assert n_proven > 10


def test_prove_held_out_signs_is_independent_of_block_size(monkeypatch):
    problem = make_problem(1, "rbf")
    expected = prove_signs(*problem)
    monkeypatch.setattr(sign_proof, "BLOCK_ROW_COUNT", 5)
    assert expected.any()
    np.testing.assert_array_equal(prove_signs(*problem), expected)

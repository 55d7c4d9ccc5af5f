"""Invalid arguments raise `InputError` with a message that names the cause."""

import numpy as np
import pytest

import trigdesign as td

SPACE = td.Trigonometric(2)
X = np.arange(6.0)
INDEFINITE_COVARIANCE = np.eye(6) - 0.5 * (1 - np.eye(6))


def add_indefinite_covariance():
    learner = td.IncrementalLearner(SPACE)
    learner.add(0, 1)
    learner.add(1, 1, covariance=[2])


# A pattern that the error message must match, and a call that raises the error.
INVALID_CALLS = {
    "x holds NaN": lambda: td.variance(SPACE, [0, np.nan]),
    "x must have shape": lambda: td.variance(td.Trigonometric((1, 1)), X),
    "x must hold numbers": lambda: td.variance(SPACE, ["noon"]),
    "x holds 2.0, outside the domain": lambda: td.variance(td.Legendre(2), X),
    "y holds NaN": lambda: td.fit(SPACE, X, X * np.nan),
    "y must hold one value for each": lambda: td.fit(SPACE, X, X[1:]),
    "errors must be one deviation": lambda: td.fit_rhythm(X, X, 5, errors=-X),
    "variance must be one variance": lambda: td.IncrementalLearner(SPACE).variance_change(
        X, np.eye(6)
    ),
    "must cover the 0 existing": lambda: td.design(
        SPACE, 5, candidates=X, noise=td.Correlated(X[1:])
    ),
    "noise holds a negative": lambda: td.fit(SPACE, X, X, -1),
    "noise must be one variance": lambda: td.fit(SPACE, X, X, [1, 2]),
    "noise is not positive semidefinite": lambda: td.fit(SPACE, X, X, INDEFINITE_COVARIANCE),
    "noise is not a covariance": lambda: td.fit(SPACE, X, X, np.tri(6)),
    "covariance is not positive semidefinite": add_indefinite_covariance,
    "covariance must have an entry": lambda: td.IncrementalLearner(SPACE).add(0, 1, covariance=[1]),
    "order must be a whole number": lambda: td.Trigonometric(1.5),
    "period must be a positive": lambda: td.Trigonometric(1, period=0),
    "GB of memory": lambda: td.learning_curve(td.Trigonometric((150, 150)), np.c_[X, X]),
    "the limit on their product": lambda: td.sample("cohn", td.Trigonometric(10**6), 10**6),
    "samples of 2,000,001 parameters": lambda: td.variance(
        td.Trigonometric(10**6), np.arange(10.0**6)
    ),
    "the basis at 1,000,000 points needs": lambda: td.Trigonometric(10**4).basis(np.zeros(10**6)),
    "a kernel matrix of 100,000 by 100,000": lambda: SPACE.kernel(np.zeros(10**5)),
    "the limit is 10,000,000 parameters": lambda: td.Trigonometric((999, 999, 999)),
    "functions: the one at index 1": lambda: td.Custom([np.sin, lambda x: 2 * np.sin(x)], (0, 1)),
    "did you mean 'two_stage'": lambda: td.sample("twostage", SPACE, 5),
    "did you mean 'candidates'": lambda: td.sample("cohn", SPACE, 5, candidate=2),
    "candidates must be at least 1": lambda: td.sample("two_stage", SPACE, 5, candidates=0),
    "replicated needs": lambda: td.sample("replicated", td.Sphere(1), 5),
    "the smallest size that works is 5": lambda: td.design(SPACE, 4),
    "the smallest size that works is 3": lambda: td.design(SPACE, 2, existing=[0, 0, 1]),
    "only 3 distinct positions": lambda: td.design(SPACE, 9, candidates=[0, 1, 2]),
    "room for at most 6": lambda: td.design(SPACE, 7, candidates=X, repeats=False),
    "room for at most 5": lambda: td.design(SPACE, 6, within=[(0, 4)], spacing=1),
    "within needs one input": lambda: td.design(td.Sphere(1), 6, within=[(0, 1)]),
    "noise differs between cycles": lambda: td.design(SPACE, 6, within=[(0, 13)], noise=np.exp),
    "noise must be positive": lambda: td.design(SPACE, 6, noise=0),
    "score\\(\\) keyword 'seed'.*criterion, prior, trend, offsets": lambda: td.score(
        SPACE, X, seed=1
    ),
    "keyword 'scored_points'": lambda: td.design(SPACE, 6, scored_points=X),
    "did you mean 'effort'": lambda: td.design(SPACE, 6, efort=1),
    "did you mean 'spacing'": lambda: td.smallest_design(SPACE, 1, spaceing=1),
    "did you mean 'offsets'": lambda: td.fit_rhythm(X, X, 5, offset=X),
    "did you mean 'trend'": lambda: td.find_period(X, X, (4, 5), trends=True),
    "out of reach": lambda: td.smallest_design(SPACE, 1e-3, candidates=X, repeats=False),
}


@pytest.mark.parametrize("pattern", INVALID_CALLS)
def test_invalid_call_raises_input_error_with_cause(pattern):
    with pytest.raises(td.InputError, match=pattern):
        INVALID_CALLS[pattern]()

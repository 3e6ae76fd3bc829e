"""Logistic regression with an L2 penalty, as scikit-learn's default solver fits it.

scikit-learn's own cannot run on our threads: each check of its input swaps the warning filters of
the whole process, and threads that overlap leave them changed.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize

from icon_stats.core.types import Floats, Indices

# Stopping here only adds a little regularisation.
_MAX_ITERATIONS = 1000


@dataclass(frozen=True)
class Logistic:
    """A fitted classifier. Of two classes, only the second has slopes and an intercept.

    Attributes
    ----------
    classes : ndarray, shape (k,)
    slopes : ndarray, shape (k, features), or (1, features) for two classes
    intercepts : ndarray, shape (k,), or (1,)
    alpha : float
        The penalty: scikit-learn's ``alpha``, or ``1 / C``.
    """

    classes: Indices
    slopes: Floats
    intercepts: Floats
    alpha: float

    def probabilities(self, features: Floats) -> Floats:
        """Each row's probability of each class, shape (n, k)."""
        return np.exp(_log_probabilities(features, self.slopes, self.intercepts)).T


def fit_logistic(features: Floats, codes: Indices, alpha: float, tolerance: float) -> Logistic:
    """Minimise the log loss, added up over the rows, plus `alpha` / 2 times the squared slopes."""
    classes = np.unique(codes)
    members = np.equal.outer(classes, codes).astype(np.float64)
    n, free = len(codes), len(classes) if len(classes) > 2 else 1

    def loss(flat: Floats) -> tuple[float, Floats]:
        slopes, intercepts = flat[free:].reshape(free, -1), flat[:free]
        logs = _log_probabilities(features, slopes, intercepts)
        errors = np.exp(logs[-free:]) - members[-free:]
        gradient = np.append(errors.sum(axis=1), errors @ features + alpha * slopes)
        return (alpha / 2 * np.vdot(slopes, slopes) - np.vdot(members, logs)) / n, gradient / n

    ftol = 64 * np.finfo(float).eps
    options = {"maxiter": _MAX_ITERATIONS, "maxls": 50, "gtol": tolerance, "ftol": ftol}
    start = np.zeros(free * (features.shape[1] + 1))
    best = minimize(loss, start, method="L-BFGS-B", jac=True, options=options).x
    return Logistic(classes, best[free:].reshape(free, -1), best[:free], alpha)


def _log_probabilities(features: Floats, slopes: Floats, intercepts: Floats) -> Floats:
    """Classes by rows."""
    scores = slopes @ features.T + intercepts[:, None]
    if len(scores) == 1:
        scores = np.vstack([np.zeros_like(scores), scores])
    scores -= scores.max(axis=0)
    return np.asarray(scores - np.log(np.exp(scores).sum(axis=0)))

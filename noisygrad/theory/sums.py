"""Quantities of the proof that need no extra draws, and so can be recorded on runs of any length."""

from ..base.metric import Metric
from ..engine import Number, State


class ProofSums(Metric):
    """Records `grad_sq_sum`, the sum of ||gradF(w_s)||^2 over s <= t, and `weighted_sum`, with eta_s on each term.

    Examples
    --------
    >>> parts = ng.problems.Quadratic(), ng.oracles.Gaussian(sigma0=0), ng.optimizers.SGD(0.5)
    >>> data = ng.simulate(*parts, start=2, steps=3, seeds=1, record=[ng.theory.ProofSums()]).data
    >>> data["grad_sq_sum"].values, data["weighted_sum"].values
    (array([[4.  , 5.  , 5.25]]), array([[2.   , 2.5  , 2.625]]))
    """

    scalars = outputs = ("grad_sq_sum", "weighted_sum")

    def measure(self, state: State, grad_sq: Number, step_size: Number) -> None:
        state.grad_sq_sum += grad_sq
        state.weighted_sum += step_size * grad_sq

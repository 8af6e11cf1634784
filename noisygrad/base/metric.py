"""The base class of user-defined metrics."""

import re
from typing import Any, ClassVar

from .hooks import declare_hook
from .part import Part


class Metric(Part, abstract=True):
    """A user-defined quantity to record. Define `measure`, and pass an instance in `record`.

    A metric with state, declared in `scalars` or `vectors`, is called at every step, and any other only at checkpoints.

    Attributes
    ----------
    outputs : tuple of str, default ()
        Names in `scalars` to record instead of the return value of `measure`.

    Examples
    --------
    >>> class FirstCoordinate(ng.Metric):
    ...     def measure(self, w):
    ...         return w[0]
    >>> parts = ng.problems.Quadratic(), ng.oracles.Gaussian(0, 0), ng.optimizers.SGD(0.5)
    >>> ng.simulate(*parts, steps=3, seeds=1, record=[FirstCoordinate()]).data["first_coordinate"].values
    array([[1.  , 0.5 , 0.25]])
    """

    kind = "metric"
    outputs: ClassVar[tuple[str, ...]] = ()

    @property
    def names(self) -> tuple[str, ...]:
        """The variables that the metric adds to a result. The default is the class name in snake case."""
        return self.outputs or (re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", type(self).__name__).lower(),)

    @declare_hook
    def init(self, **arguments: Any) -> None:
        """Set `state` before step 1. Optional.

        Parameters
        ----------
        **arguments
            Any of `state`, `w` (the start), `problem`, `oracle`, `optimizer`, `steps`, `z`, `u` and `scratch`.
        """

    @declare_hook
    def measure(self, **arguments: Any) -> Any:
        """Compute the metric at step t. Required.

        Parameters
        ----------
        **arguments
            Any of `w` (w_t), `gradient` (the true gradient), `g` (the oracle's), `grad_sq`, `value` (F), `step_size`,
            `optimizer_state` (before the t-th update), `problem`, `oracle`, `optimizer`, `state`, `t`, `steps`, `z`,
            `u` and `scratch`.

        Returns
        -------
        float
            The value to record. It is ignored if `outputs` is set.
        """
        raise NotImplementedError

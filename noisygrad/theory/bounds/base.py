"""The base classes of convergence bounds."""

from typing import Annotated, ClassVar, Literal, NamedTuple

import numpy as np
from msgspec import Meta
from numpy.typing import ArrayLike

from ...base.aliases import PartLike
from ...base.hooks import declare_attribute, declare_hook
from ...base.part import Part
from ...exceptions import PartError
from ...optimizers import Optimizer
from ...oracles import Oracle
from ...problems import Problem
from ...problems.starts import Start
from .assumptions import STANDARD, Assumption, require_assumptions
from .setting import AssumptionError, Setting

FailureProbability = Annotated[float, Meta(gt=0, lt=1, description="a number between 0 and 1")]


class Statistic(NamedTuple):
    """A summary of a metric X over runs.

    Parameters
    ----------
    metric : str
        The name of X.
    kind : {"mean", "root_mean", "quantile"}, default "mean"
        E X, (E sqrt X)^2, or the quantile of X at `level`.
    level : float, default 0.5
        The level of a quantile.

    Examples
    --------
    >>> ng.theory.Statistic("min_grad_sq", "quantile", 0.9).label
    '90% quantile of min_grad_sq'
    """

    metric: str
    kind: Literal["mean", "root_mean", "quantile"] = "mean"
    level: float = 0.5

    @property
    def label(self) -> str:
        """The name of the statistic in tables and figures."""
        return {
            "mean": f"mean of {self.metric}",
            "root_mean": f"(mean of √{self.metric})²",
            "quantile": f"{'median' if self.level == 0.5 else f'{100 * self.level:g}% quantile'} of {self.metric}",
        }[self.kind]


class Bound(Part, abstract=True):
    """An upper bound on a statistic of the runs. A subclass defines `formula`, and can set these attributes.

    Attributes
    ----------
    source : str, default ""
        The publication or argument that proves the bound.
    statistic : Statistic, default Statistic("avg_grad_sq")
        The quantity that is bounded.
    assumptions : tuple of Assumption, default assumptions.STANDARD
        The conditions. They are evaluated in order, so each can rely on the earlier ones.

    Examples
    --------
    >>> class NoiseFreeDescent(ng.theory.Bound, abstract=True):
    ...     def formula(self, s):
    ...         return 2 * s.L * s.Delta / s.T
    >>> NoiseFreeDescent().value("Quadratic", ng.oracles.Gaussian(0), ng.optimizers.SGD(1), start=2, steps=[4, 40])
    array([1. , 0.1])
    """

    kind = "bound"

    source: ClassVar[str] = ""
    assumptions: ClassVar[tuple[Assumption, ...]] = STANDARD

    @declare_attribute
    def statistic(self) -> Statistic:
        return Statistic("avg_grad_sq")

    @property
    def title(self) -> str:
        """The name of the bound in tables, legends and error messages."""
        return type(self).__name__

    @declare_hook
    def formula(self, s: Setting) -> float:
        """Compute the bound. Required. It is called only if all of `assumptions` hold.

        Parameters
        ----------
        s : Setting
            The parts, the horizon and the constants.

        Returns
        -------
        float
            The nonnegative bound on `statistic` at step `s.T`.
        """
        raise NotImplementedError

    def value(
        self,
        problem: PartLike[Problem],
        oracle: PartLike[Oracle],
        optimizer: PartLike[Optimizer],
        *,
        start: PartLike[Start] | ArrayLike | None = None,
        steps: ArrayLike = 1000,
    ) -> np.float64 | np.ndarray:
        """Compute the bound for the given parts.

        Parameters
        ----------
        problem : Problem, str or dict
            The problem, as in `simulate`.
        oracle : Oracle, str or dict
            The oracle, as in `simulate`.
        optimizer : Optimizer, str or dict
            The optimizer, as in `simulate`.
        start : array_like, optional
            The start of every run. The default is the problem's.
        steps : int or array_like of int, default 1000
            One or more horizons.

        Returns
        -------
        float or numpy.ndarray
            The bound at each horizon, with the shape of `steps`.

        Raises
        ------
        AssumptionError
            If an assumption does not hold.
        """
        setting = Setting.of(problem, oracle, optimizer, start=start, steps=1)
        values = [self.evaluate(setting.replace_horizon(horizon)) for horizon in np.ravel(steps)]
        return np.reshape(values, np.shape(steps))[()]

    def unmet(
        self,
        problem: PartLike[Problem],
        oracle: PartLike[Oracle],
        optimizer: PartLike[Optimizer],
        *,
        start: PartLike[Start] | ArrayLike | None = None,
        steps: ArrayLike = 1000,
    ) -> str | None:
        """Explain why the bound does not apply to the given parts.

        Parameters
        ----------
        problem : Problem, str or dict
            The problem, as in `simulate`.
        oracle : Oracle, str or dict
            The oracle, as in `simulate`.
        optimizer : Optimizer, str or dict
            The optimizer, as in `simulate`.
        start : array_like, optional
            The start of every run. The default is the problem's.
        steps : int or array_like of int, default 1000
            One or more horizons.

        Returns
        -------
        str or None
            The first assumption that fails, or None if all hold.
        """
        try:
            self.value(problem, oracle, optimizer, start=start, steps=steps)
        except AssumptionError as error:
            return str(error)
        return None

    def evaluate(self, setting: Setting) -> float:
        """Check the assumptions, and compute the bound. It is inf if it overflows.

        :meta private:
        """
        self.require_methods("formula")
        with np.errstate(all="ignore"):
            require_assumptions(self.title, self.assumptions, setting)
            value = float(self.formula(setting))
        if value < 0:
            raise PartError(
                f"The formula of {type(self).__name__} returned {value:g}, but a bound must be nonnegative."
            )
        return np.inf if np.isnan(value) else value  # 0 * inf, after an overflow

    def compute_trivial_bound(self, setting: Setting) -> float:
        """Compute the statistic for runs that stay at w_1. A bound that is no lower is vacuous.

        :meta private:
        """
        if self.statistic.metric.endswith("grad_sq"):
            return float(setting.G1) * float(setting.G1)
        return setting.Delta if self.statistic.metric == "gap" else np.inf


class MinimumBound(Bound, abstract=True):
    """A bound on min_grad_sq that holds with probability at least 1 - delta."""

    delta: FailureProbability = 0.5

    @property
    def statistic(self) -> Statistic:
        return Statistic("min_grad_sq", "quantile", 1 - self.delta)

"""Fast, honest Monte Carlo studies of stochastic-gradient methods under affine variance."""

from ._lazy import attach_exports

__version__ = "0.1.0"

__getattr__, __dir__ = attach_exports(__name__, __file__)

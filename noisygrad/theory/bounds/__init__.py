"""Convergence bounds. Importing their modules registers them, so that `Bound.from_spec` finds them by name."""

from . import assumptions, defossez, derived, faw, wang, ward  # noqa: F401
from .base import Bound, Statistic
from .setting import AssumptionError, Setting

__all__ = ["AssumptionError", "Bound", "Setting", "Statistic", "assumptions"]

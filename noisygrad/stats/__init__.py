"""Estimators for arrays of samples, with one run at each index of the last axis."""

from .intervals import Interval, TailProperties, mean_interval
from .quantiles import quantile
from .summary import Summary

__all__ = ["Interval", "Summary", "TailProperties", "mean_interval", "quantile"]

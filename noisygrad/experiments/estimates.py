"""The documented import path of `estimate_values`."""

from ..analysis.means import estimate_values

__all__ = ["estimate_values"]

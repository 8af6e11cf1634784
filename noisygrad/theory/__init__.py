"""Closed-form results: exact moments, stability thresholds, bounds, and the quantities in their proofs."""

from .._lazy import attach_exports

__getattr__, __dir__ = attach_exports(__name__, __file__)

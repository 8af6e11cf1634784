"""Labelled estimates from the runs of a study."""

from .._lazy import attach_exports

__getattr__, __dir__ = attach_exports(__name__, __file__)

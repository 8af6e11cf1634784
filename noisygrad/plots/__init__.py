"""Figures of results, in one style. No function changes matplotlib's global settings."""

from .._lazy import attach_exports

__getattr__, __dir__ = attach_exports(__name__, __file__)

"""What users call: one module for each kind of experiment, with the class of its result."""

from .._lazy import attach_exports

__getattr__, __dir__ = attach_exports(__name__, __file__)

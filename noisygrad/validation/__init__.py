"""Validation of arguments and parameters, and immutable copies of them."""

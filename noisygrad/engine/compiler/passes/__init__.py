"""Compiler passes that give compiled code the semantics of Python and NumPy."""

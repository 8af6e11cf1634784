"""Compiles kernel functions to machine code. It needs Numba, so it is imported only on a cache miss."""

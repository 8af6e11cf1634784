"""The Numba types of the values in a kernel function."""

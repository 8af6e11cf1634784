"""Checks `device="cuda"` against the CPU, and times it beside JAX on the same GPU."""

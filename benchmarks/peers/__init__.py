"""Compare noisygrad with NumPy, Numba, JAX and optax on the same workloads."""

import os

# BLAS threads would compete with each implementation's own threads. This must be set before NumPy is imported.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

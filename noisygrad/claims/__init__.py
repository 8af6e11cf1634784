"""Convergence claims as experiments with verdicts. `paper` contains the built-in claims."""

from .checks import Measurement
from .report import Report
from .runner import verify
from .trial import Claim, Trial, claim

__all__ = ["Claim", "Measurement", "Report", "Trial", "claim", "verify"]

"""The outcome of auditing one assumption."""

from typing import Literal, NamedTuple


class Finding(NamedTuple):
    """A verdict of "ok" means that the sample did not contradict the claim. It is not a proof."""

    verdict: Literal["ok", "failed", "inconclusive", "not stated"]
    detail: str


def make_finding(holds: object, detail: str) -> Finding:
    return Finding("ok" if holds else "failed", detail)

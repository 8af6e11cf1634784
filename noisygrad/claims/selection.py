"""Looks up claims by name or number."""

import inspect
from collections.abc import Iterable

from ..base.registry import normalize_name
from ..exceptions import InputError, make_unknown_name_error
from .paper import CLAIMS
from .trial import Claim

type ClaimLike = Claim | str | int


def select_claims(claims: ClaimLike | Iterable[ClaimLike] | None) -> list[Claim]:
    """Resolve `claims` to a list without duplicates. None selects all built-in claims."""
    if claims is None:
        return list(CLAIMS)
    requested = list(claims) if isinstance(claims, Iterable) and not isinstance(claims, str) else [claims]
    if not requested:
        raise InputError(f"claims must name at least one claim, or be None for all; got {claims!r}.")
    return list(dict.fromkeys(map(_resolve_claim, requested)))


def _resolve_claim(claim: ClaimLike) -> Claim:
    if isinstance(claim, Claim):
        return claim
    if inspect.isfunction(claim):
        raise InputError(f'claims contains the plain function {claim.__name__}. Decorate it with @ng.claim("Title").')
    for number, builtin in enumerate(CLAIMS, 1):
        if normalize_name(str(claim)) in (str(number), normalize_name(builtin.name)):
            return builtin
    raise make_unknown_name_error("claim", claim, [*(builtin.name for builtin in CLAIMS), f"or 1 to {len(CLAIMS)}"])

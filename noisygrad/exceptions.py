"""The exceptions that noisygrad raises."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """An invalid argument, command-line flag or file.

    The message names the parameter, the value received and what is allowed.

    Examples
    --------
    >>> try:
    ...     ng.optimizers.SGD(eta=-1)
    ... except ng.InputError as error:
    ...     print("eta" in str(error), isinstance(error, ValueError))
    True True
    """


class PartError(InputError):
    """An error in the code of a user-defined problem, oracle, optimizer or metric.

    The message gives the source line where it is known. This is a subclass of `InputError`.

    Examples
    --------
    >>> class Incomplete(ng.optimizers.Optimizer):
    ...     pass
    >>> try:
    ...     ng.simulate("Quadratic", "Gaussian", Incomplete())
    ... except ng.PartError as error:
    ...     print("step" in str(error))
    True
    """


class DeviceError(InputError):
    """The requested device is missing, is too small for the study, or has failed."""


def make_unknown_name_error(category: str, name: object, valid_names: Iterable[str]) -> InputError:
    """The error for a name that is not in `valid_names`. It suggests the closest match."""
    choices = {choice.casefold(): choice for choice in valid_names}
    matches = difflib.get_close_matches(str(name).casefold(), choices, n=1)
    hint = f" Did you mean {choices[matches[0]]!r}?" if matches else ""
    allowed = f"Choose from: {', '.join(choices.values())}." if choices else "There is none to choose from."
    return InputError(f"Unknown {category} {name!r}.{hint} {allowed}")

"""Reading a saved result."""

from ..storage import netcdf
from ..system.paths import PathLike, validate_path
from .result import Result


def load(path: PathLike) -> Result:
    """Read a saved result.

    The file contains no code. User-defined parts load with their names, parameters and constants, but cannot run.

    Parameters
    ----------
    path : str or os.PathLike
        A file written by `Result.save` or by `simulate` with `path`.

    Returns
    -------
    Result
        The result as it was saved.

    Raises
    ------
    InputError
        If the file is unreadable, damaged, not a result, of a newer format or too large for memory.

    Examples
    --------
    >>> ng.simulate("Quadratic", "Gaussian", "SGD", steps=3, seeds=8).save("saved.nc")
    >>> dict(ng.load("saved.nc").data.sizes)
    {'seed': 8, 'step': 3}
    """
    return Result._from_run_data(netcdf.read_result(validate_path(path)))

"""Saving a result, without losing the runs that a file already contains."""

from pathlib import Path

import msgspec

from ..exceptions import InputError
from ..study.run_data import RunData
from ..study.study import Study
from ..system.paths import PathLike, validate_output_path
from . import netcdf
from .identity import Identity, StudyMismatchError, compute_seeds_key, map_cell_indices
from .metadata import SavedStudy, describe_study


def save_result(result: RunData, path: PathLike, overwrite: bool = False) -> None:
    """Write a result atomically. Without `overwrite`, an existing file must contain a subset of its runs."""
    path = validate_output_path(path)
    if not overwrite:
        match_existing_file(path, result.study)
    netcdf.write_result(result, describe_study(result.study), path)


def match_existing_file(path: Path, study: Study) -> tuple[Identity, list[list[int]]] | None:
    """The identity in the file at `path` and its `map_cell_indices`, or None if the file is missing or empty.

    Raises InputError unless the study has every run that the file contains.
    """
    if not path.exists() or not path.stat().st_size:
        return None
    try:
        saved = netcdf.read_identity(path)
    except InputError as error:
        raise InputError(f"{error} To replace it, pass --overwrite (overwrite=True).") from None
    if isinstance(study, SavedStudy):
        requested = msgspec.convert(study.description.identity, Identity)
        requested = msgspec.structs.replace(requested, seeds=compute_seeds_key(study.seeds[: saved.seed_count]))
    else:
        requested = Identity.from_study(study, saved.seed_count)
    try:
        return saved, map_cell_indices(saved, requested)
    except StudyMismatchError as mismatch:
        raise mismatch.to_input_error(f"{path} contains") from None

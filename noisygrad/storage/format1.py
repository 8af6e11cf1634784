"""Damage detection for format 1 files, which have checksums on their arrays only.

Their JSON attributes have none, but state most values twice or beside a digest, and the copies are compared here.
Each function raises ValueError for a damaged file.
"""

import json
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..engine.kernels.hashing import hash_array, hash_content
from ..study import sweeps
from . import format1_probe
from .identity import compute_seeds_key
from .metadata import SavedStudy

PARSE_TIMEOUT_SECONDS = 4.0


def probe_in_subprocess(path: Path) -> None:
    """Check that HDF5 can parse the file's metadata without hanging or crashing."""
    command = [sys.executable, "-P", format1_probe.__file__, str(path), str(PARSE_TIMEOUT_SECONDS)]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    process = subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace", env=environment
    )
    if process.stderr.startswith("Timeout"):
        raise ValueError(f"HDF5 did not parse it within {PARSE_TIMEOUT_SECONDS:g} s")
    if process.returncode:
        raise ValueError(process.stdout.strip() or f"the HDF5 parser exited with status {process.returncode}")


def _strip_constants(data: Any) -> Any:
    match data:
        case list():
            return [_strip_constants(item) for item in data]
        case {"part": str(), "parameters": dict(parameters), "constants": dict()}:
            stripped = {name: _strip_constants(value) for name, value in parameters.items()}
            return {key: value for key, value in data.items() if key != "constants"} | {"parameters": stripped}
        case dict():
            return {key: _strip_constants(value) for key, value in data.items()}
    return data


def _compute_key(data: Any) -> str | None:
    """The identity's key for an encoded value, or None if it contains an object, whose digest may vary."""
    text = json.dumps(_strip_constants(data))
    return None if '{"object": ' in text else hash_content(text)


def _require_agreement(condition: Any, name: str) -> None:
    if not condition:
        raise ValueError(f"its two records of {name} disagree")


def verify_description(study: SavedStudy, coordinates: Mapping[str, np.ndarray]) -> None:
    """Compare the description with its digests, and with `coordinates`, the file's coordinate variables."""
    arguments, cells, identity = study.description.study, study.description.cells, study.description.identity
    for name, array in study.description.arrays.items():
        _require_agreement(name == f"array_{hash_array(array)}", name)
    for name, labels in study.coords.items():
        stored = coordinates[name].tolist()
        expected = labels.tolist() if labels.dtype.kind in "iuf" else [text.encode() for text in labels.astype(str)]
        _require_agreement(repr(stored) == repr(expected), name)
    _require_agreement(_compute_key(arguments["at"]) == identity["recording"]["at"], "at")
    _require_agreement(len(study.seeds) == identity["seed_count"], "seeds")
    _require_agreement(compute_seeds_key(study.seeds) == identity["seeds"], "seeds")
    if study.is_labelled:
        _require_agreement(list(study.optimizers) == study.coords["optimizer"].tolist(), "optimizer labels")
    record_keys = [_compute_key(metric) or "" for metric in arguments["record"]["tuple"]]
    record_key = _compute_key([sorted(record_keys), study.iterate_dim])
    _require_agreement("" in record_keys or record_key == identity["recording"]["record"], "record")
    for name in ("keep", "python"):
        _require_agreement(str(getattr(study, name)) == identity["recording"][name], name)

    keys = [_compute_key(value) for value in cells["values"]]
    for row, expected in zip(cells["rows"], identity["cells"], strict=True):
        for column, index, key in zip(cells["columns"], row, expected, strict=False):
            _require_agreement((keys[index] or key).startswith(key), column)

    # An argument that no sweep changes is repeated in the cells.
    targets = sweeps.find_targets(sweeps.build_configuration(study.problem, study.oracle, study.optimizers))
    swept = {target.entry for name in study.over for target in targets[name]}
    rows_per_optimizer = len(cells["rows"]) // len(study.optimizers)
    for optimizer_index, (label, optimizer) in enumerate(arguments["optimizers"].items()):
        row = dict(zip(cells["columns"], cells["rows"][optimizer_index * rows_per_optimizer], strict=True))
        for role in ("problem", "oracle", "optimizer", "steps"):
            entry, value = (("optimizer", label), optimizer) if role == "optimizer" else (role, arguments[role])
            _require_agreement(entry in swept or json.dumps(value) == json.dumps(cells["values"][row[role]]), role)

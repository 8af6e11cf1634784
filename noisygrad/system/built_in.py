"""The distinction between this package's code and user-defined code."""

import os
import sys
from pathlib import Path

PACKAGE_DIRECTORY = Path(sys.modules["noisygrad"].__path__[0])


def is_built_in_module(module_name: str) -> bool:
    return module_name.partition(".")[0] == "noisygrad"


def is_built_in_file(filename: str) -> bool:
    return filename.startswith(f"{PACKAGE_DIRECTORY}{os.sep}")

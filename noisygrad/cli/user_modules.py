"""`--import`: user-defined parts on the command line. Only this flag runs their code; a study file never does."""

import argparse
import importlib
import sys
from pathlib import Path

from ..exceptions import InputError


def add_arguments(group: argparse._ActionsContainer) -> None:
    help_text = "import a Python file, so that the parts it defines can be named"
    group.add_argument("--import", dest="imports", action="append", default=[], metavar="FILE.py", help=help_text)


def import_files(args: argparse.Namespace) -> None:
    for path in (Path(name).resolve() for name in args.imports):
        if not path.is_file() or path.suffix != ".py" or "." in path.stem:
            raise InputError(f"--import needs a Python file with no other dot in its name, and {path} is not one.")
        sys.path.insert(0, str(path.parent))
        if Path(getattr(importlib.import_module(path.stem), "__file__", None) or "").resolve() != path:
            raise InputError(f"--import: another module is already named {path.stem}. Rename {path}.")

"""A digest of this package's source code, which identifies a build where the version string does not."""

import hashlib
import uuid

from .built_in import PACKAGE_DIRECTORY

# Subpackages that only display results or parse arguments. This is a list of exclusions, so a new or moved file is
# covered by default.
_PRESENTATION_PACKAGES = {"cli", "demo", "plots"}


def _hash_source_files() -> str:
    checksum = hashlib.sha256()
    for directory, subdirectories, names in PACKAGE_DIRECTORY.walk():
        excluded = {"__pycache__", *(_PRESENTATION_PACKAGES if directory == PACKAGE_DIRECTORY else ())}
        subdirectories[:] = sorted(name for name in subdirectories if name.isidentifier() and name not in excluded)
        for name in sorted(names):
            if name.endswith(".py") and name.removesuffix(".py").isidentifier():  # skips editors' lock files
                checksum.update((directory / name).read_bytes().replace(b"\r\n", b"\n") + b"\0")
    return checksum.hexdigest()[:32]


_DIGEST_AT_IMPORT = _hash_source_files()
_PROCESS_TOKEN = uuid.uuid4().hex[:8]


def compute_package_digest() -> str:
    """Identify the built-in code that this process runs.

    Modules are imported lazily, so after the source files change a process may hold a mixture of two builds. Its
    digest then equals that of no other process.
    """
    current = _hash_source_files()
    return current if current == _DIGEST_AT_IMPORT else f"{current}-modified-{_PROCESS_TOKEN}"

"""Public names that are imported on first use, which keeps `import noisygrad` and `noisygrad --help` fast."""

import functools
from collections.abc import Callable
from typing import Any


def attach_exports(package: str, init_file: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """Build a package's `__getattr__` and `__dir__` from its `__init__.pyi`, which type checkers read too."""

    @functools.cache
    def read_stub() -> tuple:
        import lazy_loader

        return lazy_loader.attach_stub(package, init_file)

    def get_attribute(name: str) -> Any:
        import_attribute, _, names = read_stub()
        return names if name == "__all__" else import_attribute(name)

    return get_attribute, lambda: read_stub()[1]()

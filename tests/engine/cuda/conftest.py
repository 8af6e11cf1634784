import functools
import sys

import pytest

from noisygrad.engine.cuda import device as devices
from noisygrad.exceptions import DeviceError
from tests.engine.cuda.emulator import EmulatedDevice

collect_ignore_glob = ["test_*.py"] if sys.platform == "darwin" else []  # NVIDIA has no packages for macOS

get_shared_emulator = functools.cache(EmulatedDevice)


@pytest.fixture
def emulator(monkeypatch):
    """Routes device="cuda" to the host. Tests share it, so that each kernel is compiled once."""
    monkeypatch.setattr(devices, "open_device", get_shared_emulator)
    return get_shared_emulator()


@pytest.fixture
def device(request):
    """The GPU if there is one, and otherwise the emulator."""
    try:
        return devices.open_device()
    except DeviceError:
        return request.getfixturevalue("emulator")

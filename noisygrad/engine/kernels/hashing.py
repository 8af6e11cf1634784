"""SHA-256 digests, truncated to 32 hexadecimal digits."""

import hashlib

import numpy as np


def hash_content(content: str | bytes) -> str:
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()[:32]


def hash_array(array: np.ndarray) -> str:
    content = hashlib.sha256(repr((array.dtype.str, array.shape)).encode())
    content.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return content.hexdigest()[:32]

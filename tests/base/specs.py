import json

import numpy as np


def to_spec(part):
    """The spec of a part as it would be read from JSON: the input of `from_spec`."""

    def encode_value(value):
        if isinstance(value, np.ndarray):
            return value.tolist()
        parameters = {name: item for name, item in value.get_parameters().items() if item is not None}
        return {"name": type(value).__name__, **parameters}

    return json.loads(json.dumps(part, default=encode_value))

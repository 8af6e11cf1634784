"""Writes torch_table.json: noise-free trajectories of torch.optim on F = sum x^2 + 3 sin^2 x.

Only this script needs torch.
"""

import json
from pathlib import Path

import torch

START = [3.0, -0.4, 1.5]
UPDATES = [1, 2, 10, 100]
ADAM = {"eta": 0.1, "beta1": 0.8, "beta2": 0.9, "eps": 1e-3}
TORCH_ADAM = {"lr": 0.1, "betas": (0.8, 0.9), "eps": 1e-3}
INVERSE_SQRT = {"schedule": "InverseSqrt"}

# The noisygrad spec, and torch's class and arguments. Where neither gives any, the defaults must agree too.
CASES = [
    ({"name": "SGD", "eta": 0.01}, "SGD", {"lr": 0.01}),
    ({"name": "Momentum", "eta": 0.02, "beta": 0.9}, "SGD", {"lr": 0.02, "momentum": 0.9}),
    ({"name": "Momentum", "eta": 0.02, "beta": 0.9, **INVERSE_SQRT}, "SGD", {"lr": 0.02, "momentum": 0.9}),
    ({"name": "Momentum", "eta": 0.01, "nesterov": True}, "SGD", {"lr": 0.01, "momentum": 0.9, "nesterov": True}),
    ({"name": "AdaGrad"}, "Adagrad", {}),
    ({"name": "AdaGrad", "eta": 0.2, "eps": 0.1}, "Adagrad", {"lr": 0.2, "eps": 0.1}),
    ({"name": "RMSProp"}, "RMSprop", {}),
    ({"name": "RMSProp", "eta": 0.01, "beta": 0.9, "eps": 0.1}, "RMSprop", {"lr": 0.01, "alpha": 0.9, "eps": 0.1}),
    ({"name": "Adam"}, "Adam", {}),
    ({"name": "Adam", **ADAM}, "Adam", TORCH_ADAM),
    ({"name": "Adam", **ADAM, **INVERSE_SQRT}, "Adam", TORCH_ADAM),
    ({"name": "AMSGrad"}, "Adam", {"amsgrad": True}),
    ({"name": "AMSGrad", **ADAM}, "Adam", TORCH_ADAM | {"amsgrad": True}),
]


def generate_iterates(name, arguments, is_scheduled):
    w = torch.tensor(START, dtype=torch.float64, requires_grad=True)
    optimizer = getattr(torch.optim, name)([w], **arguments)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda done: (done + 1) ** -0.5 if is_scheduled else 1)
    for update in range(1, UPDATES[-1] + 1):
        optimizer.zero_grad()
        (w**2 + 3 * torch.sin(w) ** 2).sum().backward()
        optimizer.step()
        schedule.step()
        if update in UPDATES:
            yield w.tolist()


if __name__ == "__main__":
    cases = [
        {"optimizer": spec, "w": list(generate_iterates(name, arguments, "schedule" in spec))}
        for spec, name, arguments in CASES
    ]
    table = {"torch": torch.__version__, "start": START, "updates": UPDATES, "cases": cases}
    text = json.dumps(table).replace('{"optimizer"', '\n{"optimizer"')
    Path(__file__).with_name("torch_table.json").write_text(text + "\n")

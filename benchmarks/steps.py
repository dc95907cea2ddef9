"""Training steps of the default CNN, beside the same network in PyTorch channels-last.

Both sides run forward, backward and an SGD update on one batch. Needs torch.
"""

from functools import partial

import numpy as np
import torch
from measure import best_seconds, judge, main
from torch import nn

from imagerec.models.cnn import Cnn
from imagerec.models.family import Task
from imagerec.models.heads.single_label import SoftmaxLoss
from imagerec.nn.description import type_name
from imagerec.nn.network import Network
from imagerec.runtime.machine import keep_freed_memory
from imagerec.runtime.threads import ThreadPool
from imagerec.settings.values import Settings
from imagerec.training.loop import Stage, Trainer
from imagerec.training.objectives import Classification

STEPS = 6


def twin(layer):
    match type_name(type(layer)):
        case "frozen":
            return nn.Sequential(*map(twin, layer.layers)).requires_grad_(False)
        case "conv":
            inputs = layer.weight.shape[2]
            sizes = layer.channels, layer.size, layer.stride, layer.margin
            return nn.Conv2d(inputs, *sizes, bias=layer.bias)
        case "batch_norm":
            return nn.BatchNorm2d(layer.weight.size)
        case "dense":
            return nn.Linear(*layer.weight.shape)
        case "global_pool":
            return nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
        case name:  # PyTorch is given inputs that are standardised already.
            same = {"relu": nn.ReLU(True), "max_pool": nn.MaxPool2d(2)}
            return (same | dict.fromkeys(("standardise", "planes"), nn.Identity()))[name]


def compare(side, batch_size, target, _):
    random, task = np.random.default_rng(0), Task(50_000, 10, (side, side, 3))
    given = {"model": "cnn", "optimizer": "sgd", "lr": 1e-3, "batch_size": batch_size}
    settings = Cnn().defaults(Settings.read(given | {"epochs": 10**6}), task)
    design = Cnn().design(settings, task)
    network = Network(design.layers, task.shape)
    keep_freed_memory()
    images = random.integers(0, 256, (batch_size, *task.shape), np.uint8)
    labels = random.integers(0, 10, batch_size)
    design.prepare(network, images, random)

    model = nn.Sequential(*map(twin, network.layers)).to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), 1e-3, 0.9, nesterov=True, fused=True)
    x = torch.from_numpy(images / np.float32(64) - 2).permute(0, 3, 1, 2)

    def torch_steps(bf16):
        for _ in range(STEPS):
            with torch.autocast("cpu", torch.bfloat16, enabled=bf16):
                loss = nn.functional.cross_entropy(model(x), torch.from_numpy(labels))
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()

    with ThreadPool() as pool:
        objective = Classification(
            network.layers,
            lambda rows, *_: images[rows],
            labels,
            SoftmaxLoss(np.ones(10), 0, False),
        )
        progress = Trainer(network, [Stage(objective)], settings, pool).run()
        ours, float32, bf16 = best_seconds(
            lambda: [next(progress) for _ in range(STEPS)],
            partial(torch_steps, False),
            partial(torch_steps, True),
            runs=8,
        )
    judge(f"{side} pixels: images a second", STEPS * batch_size / ours)
    judge("  against PyTorch float32", float32 / ours, at_least=target)
    judge("  against PyTorch bf16", bf16 / ours)


if __name__ == "__main__":
    main(__doc__, {"32": partial(compare, 32, 256, 1.3), "128": partial(compare, 128, 64, 1)})

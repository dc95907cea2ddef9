"""Pretrained features beside the publishers' PyTorch code. Needs torch, timm and transformers."""

import copy
import warnings
from functools import partial

import numpy as np
import torch
from measure import best_seconds, judge, main
from PIL import Image
from torch.utils.mkldnn import to_mkldnn
from torch_backbones import QUICKEST, as_batch, published

from imagerec.models.backbones.published import BACKBONES
from imagerec.models.family import Task
from imagerec.models.model import Model
from imagerec.nn.network import Network
from imagerec.runtime.threads import ThreadPool
from imagerec.settings.values import Settings

IMAGES, TORCH_BATCH = 64, 16
warnings.simplefilter("ignore")


def photos(data, count, size):
    files = sorted((data / "flowers/train").glob("*/*"))[:: 1000 // count][:count]
    return np.stack([Image.open(file).convert("RGB").resize(size) for file in files])


def ours(name, images, pool):
    family, task, random = BACKBONES[name], Task(100, 2, images.shape[1:]), np.random.default_rng(0)
    design = family.design(family.defaults(Settings(), task), task)
    model = Model(Network(design.layers, task.shape))
    design.prepare(model.network, images, random)
    model.network.initialise(random)

    def features(batch):
        return model.stem(images[batch])[:, family.global_features]

    return partial(model.map_batches, features, len(images), pool)


def backends(model, features, x):
    """Return the ways to run the model in PyTorch. Freezing folds batch norm and fuses ReLU."""

    def batched(function, x=x):
        return lambda: [function(part) for part in x.split(TORCH_BATCH)]

    def frozen(model):
        return batched(torch.compile(model, options={"freezing": True}))

    last = copy.deepcopy(model).to(memory_format=torch.channels_last)
    ways = {"channels-last": batched(partial(features, last))}
    if hasattr(model, "fc"):
        ways["frozen and compiled"] = frozen(copy.deepcopy(last))
    else:
        blocked = copy.deepcopy(model)
        blocked.encoder = _linear_in_onednn(blocked.encoder)
        ways["oneDNN"] = batched(partial(features, blocked))
    if QUICKEST is torch.bfloat16:  # Other CPUs emulate it, many times more slowly.
        ways["bf16"] = batched(partial(features, copy.deepcopy(last).bfloat16()), x.bfloat16())
    return ways


def _linear_in_onednn(module):
    for name, child in module.named_children():
        is_linear = isinstance(child, torch.nn.Linear)
        setattr(module, name, to_mkldnn(child) if is_linear else _linear_in_onednn(child))
    return module


@torch.no_grad()
def compare(name, target, data):
    model, features = published(name)
    with ThreadPool() as pool:
        images = photos(data, IMAGES, (224, 224))
        expected, found = features(model, as_batch(images[::4])), ours(name, images[::4], pool)()
        cosines = torch.cosine_similarity(expected, torch.from_numpy(found))
        judge(f"{name}: mean cosine to float32", cosines.mean().item(), at_least=0.99)
        ways = backends(model, features, as_batch(images))
        mine, *times = best_seconds(ours(name, images, pool), *ways.values(), runs=4)
    judge(f"{name}: images a second", IMAGES / mine)
    for way, seconds in zip(ways, times, strict=True):
        judge(f"  PyTorch {way}", IMAGES / seconds)
    judge("  against the fastest", min(times) / mine, at_least=target)


if __name__ == "__main__":
    targets = {"resnet18": 1, "resnet50": 1, "dinov2-small": 1.6, "dinov2-base": 1}
    main(__doc__, {name: partial(compare, name, target) for name, target in targets.items()})

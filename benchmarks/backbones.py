"""Pretrained features beside the publishers' PyTorch code. Needs torch, timm and transformers."""

import copy
import sys
import warnings
from functools import partial

import numpy as np
import torch
from measure import HERE, best_seconds, imagerec, judge, main, run
from PIL import Image
from torch.utils.mkldnn import to_mkldnn
from torch_backbones import as_batch, published

from imagerec.models.classifier import Classifier
from imagerec.models.family import Task
from imagerec.models.model import mean_output
from imagerec.runtime.threads import ThreadPool
from imagerec.training import plan as recipe

IMAGES, TORCH_BATCH = 64, 16
warnings.simplefilter("ignore")


def photos(data, count, size):
    files = sorted((data / "flowers/train").glob("*/*"))[:: 1000 // count][:count]
    return np.stack([Image.open(file).convert("RGB").resize(size) for file in files])


def ours(name, images, pool):
    task, random = Task(100, ["a", "b"], images.shape[1:]), np.random.default_rng(0)
    network, design = recipe.plan_network(recipe.resolve({"model": name}, task, None), task, None)
    design.prepare(network, images, random)
    network.initialise(random)

    def features(run):
        return mean_output(network.stem, [images[run]])

    return partial(Classifier(network, task.classes).map_batches, features, len(images), pool)


def backends(model, features, x):
    """Return the ways to run the model in PyTorch. Freezing folds batch norm and fuses ReLU."""

    def batched(function, x=x):
        return lambda: [function(part) for part in x.split(TORCH_BATCH)]

    def frozen(model):
        traced = torch.jit.freeze(torch.jit.trace(model, x[:TORCH_BATCH]))
        return batched(torch.jit.optimize_for_inference(traced), x.contiguous())

    last = copy.deepcopy(model).to(memory_format=torch.channels_last)
    ways = {"channels-last": batched(partial(features, last))}
    if hasattr(model, "fc"):
        ways["frozen, oneDNN"] = frozen(copy.deepcopy(model))
    else:
        blocked = copy.deepcopy(model)
        blocked.encoder = _linear_in_onednn(blocked.encoder)
        ways["oneDNN"] = batched(partial(features, blocked))
    half = copy.deepcopy(last).bfloat16()
    return ways | {"bf16": batched(partial(features, half), x.bfloat16())}


def _linear_in_onednn(module):
    for name, child in module.named_children():
        is_linear = isinstance(child, torch.nn.Linear)
        setattr(module, name, to_mkldnn(child) if is_linear else _linear_in_onednn(child))
    return module


@torch.no_grad()
def compare(name, target, data):
    model, features = published(name)
    with ThreadPool() as pool:
        for size in ((224, 224), (168, 112)):
            images = photos(data, 16, size)
            expected = features(model, as_batch(images)).numpy()
            errors = np.linalg.norm(ours(name, images, pool)() - expected, axis=1)
            worst = (errors / np.linalg.norm(expected, axis=1)).max()
            judge(f"{name} at {size[0]}×{size[1]}: worst relative error", worst, at_most=1e-3)
        images = photos(data, IMAGES, (224, 224))
        ways = backends(model, features, as_batch(images))
        mine, *times = best_seconds(ours(name, images, pool), *ways.values(), runs=4)
    judge(f"{name}: images a second", IMAGES / mine)
    for way, seconds in zip(ways, times, strict=True):
        judge(f"  PyTorch {way}", IMAGES / seconds)
    judge("  against the fastest float32 backend", min(times[:-1]) / mine, at_least=target)
    judge("  against bf16", times[-1] / mine)


def one_photo(data):
    photo = next((data / "flowers/test").glob("*/*"))
    imagerec("train", data / "flowers", "--model", "resnet18")
    torch.jit.trace(published("resnet18")[0], torch.zeros(1, 3, 224, 224)).save("resnet18.pt")
    mine, theirs = best_seconds(
        partial(imagerec, "predict", photo),
        partial(run, sys.executable, HERE / "torch_backbones.py", "resnet18.pt", photo),
    )
    judge("predict on one photo with resnet18, seconds", mine)
    judge("  times faster than the PyTorch process", theirs / mine, at_least=3)


if __name__ == "__main__":
    targets = {"resnet18": 1.3, "resnet50": 1.3, "dinov2-small": 1}
    comparisons = {name: partial(compare, name, target) for name, target in targets.items()}
    main(__doc__, comparisons | {"one-photo": one_photo})

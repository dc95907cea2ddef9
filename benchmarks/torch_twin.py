"""imagerec's default networks and recipes in PyTorch, to tell the recipe's gain from the code's.

python torch_twin.py train-mlp FOLDER --epochs 4 --bf16   prints the test accuracy
python torch_twin.py predict FOLDER --checkpoint model.npz   prints a line for each image
"""

import argparse
import json
import os
from pathlib import Path

import folders
import numpy as np
import torch
from PIL import Image
from torch import nn


class Muon(torch.optim.Optimizer):
    """Orthogonalised Nesterov momentum. Without a `decay`, filters are held at unit length."""

    def __init__(self, weights, lr, momentum, decay=None):
        super().__init__(weights, {"lr": lr})
        self.momentum, self.decay = momentum, decay

    @torch.no_grad()
    def step(self):
        (group,) = self.param_groups
        for weight in group["params"]:
            velocity = self.state[weight].setdefault("velocity", torch.zeros_like(weight))
            velocity.mul_(self.momentum).add_(weight.grad)
            x = weight.grad.add(velocity, alpha=self.momentum).flatten(1)
            is_tall = len(x) > x.shape[1]
            x = (x.T if is_tall else x) / (x.norm() + 1e-10)
            for _ in range(3):
                gram = x @ x.T
                x = 3.4445 * x + (-4.775 * gram + 2.0315 * gram @ gram) @ x
            held = len(weight) ** 0.5 / weight.norm()
            weight.mul_(1 - group["lr"] * self.decay if self.decay else held)
            weight.sub_((x.T if is_tall else x).reshape(weight.shape), alpha=group["lr"])


def whitening(rows, components, strength):
    _, spreads, axes = torch.pca_lowrank(rows, min(components + 16, rows.shape[1]))
    variances = spreads[:components] ** 2 / len(rows)
    scales = (variances + 0.01 * strength * variances.mean()) ** (-strength / 2)
    weight = axes[:, :components] * scales / (variances * scales**2).mean().sqrt()
    return weight, -rows.mean(0) @ weight


def fit(args, model, optimizers, x, y, batch_size, warmup, smoothing):
    steps = args.epochs * (len(y) // batch_size)

    def share(step):
        return min((step + 1) / (warmup * steps), (steps - step) / ((1 - warmup) * steps))

    schedules = [torch.optim.lr_scheduler.LambdaLR(one, share) for one in optimizers]
    for epoch in range(args.epochs):
        for batch in torch.randperm(len(y))[: len(y) // batch_size * batch_size].split(batch_size):
            inputs = x[batch]
            if args.flip:
                is_turned = (batch + epoch) % 2 == 1
                inputs[is_turned] = inputs[is_turned].flip(3)
            with torch.autocast("cpu", torch.bfloat16, enabled=args.bf16):
                loss = nn.functional.cross_entropy(
                    model(inputs), y[batch], label_smoothing=smoothing
                )
            model.zero_grad()
            loss.backward()
            for stepper in (*optimizers, *schedules):
                stepper.step()
    return model.eval()


def train_mlp(args, x, y, test_x):
    x, test_x = x.flatten(1), test_x.flatten(1)
    weight, bias = whitening(x[torch.randperm(len(x))[:4000]], 128, 0.3)
    first, second, last = nn.Linear(128, 512), nn.Linear(512, 64), nn.Linear(64, int(y.max()) + 1)
    model = nn.Sequential(first, nn.ReLU(True), second, nn.ReLU(True), last)
    others = [
        {"params": [last.weight], "weight_decay": 0.5},
        {"params": [first.bias, second.bias, last.bias]},
    ]
    adam = torch.optim.AdamW(others, 0.02, (0.8, 0.99), weight_decay=0, fused=True)
    muon = Muon([first.weight, second.weight], 0.2, 0.8, decay=0.05)
    fit(args, model, [muon, adam], torch.addmm(bias, x, weight), y, 1024, 0.04, 0.1)
    with torch.no_grad():
        return model(torch.addmm(bias, test_x, weight))


def train_cnn(args, x, y, test_x):
    x, test_x = x.permute(0, 3, 1, 2), test_x.permute(0, 3, 1, 2)
    patches = nn.functional.unfold(x[torch.randperm(len(x))[:512]], 4, padding=1, stride=2)
    weight, bias = whitening(patches.transpose(1, 2).flatten(0, 1), 16, 1)
    stem = nn.Conv2d(x.shape[1], 2 * len(bias), 4, 2, 1).requires_grad_(False)
    stem.weight.copy_(torch.hstack([weight, -weight]).T.reshape(stem.weight.shape))
    stem.bias.copy_(torch.hstack([bias, -bias]))
    layers, channels, width = [stem, nn.ReLU(True)], 2 * len(bias), 72 if x.shape[1] == 3 else 48
    filters = []
    for outputs, pools in ((width, True), (width, False), (2 * width, True), (2 * width, False)):
        conv = nn.Conv2d(channels, outputs, 3, padding=1, bias=False)
        nn.init.dirac_(conv.weight.data[:channels])
        layers += [conv, *[nn.MaxPool2d(2)] * pools, nn.BatchNorm2d(outputs), nn.ReLU(True)]
        channels = outputs
        filters.append(conv.weight)
    head = nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, int(y.max()) + 1)
    model = nn.Sequential(*layers, *head).to(memory_format=torch.channels_last)
    others = [one for one in model.parameters() if one.ndim < 4 and one.requires_grad]
    adam = torch.optim.AdamW(others, 0.012, (0.6, 0.99), weight_decay=0, fused=True)
    fit(args, model, [Muon(filters, 0.12, 0.6), adam], x, y, 256, 0.04, 0.2)
    with torch.no_grad(), torch.autocast("cpu", torch.bfloat16, enabled=args.bf16):
        sides = [test_x, test_x.flip(3)] if args.flip else [test_x]
        return sum(torch.cat([model(part) for part in side.split(250)]) for side in sides)


def loaded(arrays, described, prefix):
    """Rebuild the layers of a checkpoint, after its standardisation, as docs/checkpoint.md says."""
    for index, layer in enumerate(described):
        name = f"{prefix}{index}."
        own = {key.removeprefix(name): arrays[key] for key in arrays if key.startswith(name)}
        match layer["type"]:
            case "frozen":
                yield from loaded(arrays, layer["layers"], f"{name}layers.")
                continue
            case "standardise" | "planes" | "dropout":
                continue
            case "dense":
                module = nn.Linear(*own["weight"].shape[::-1])
            case "conv":
                outputs, inputs, size, _ = own["weight"].shape
                module = nn.Conv2d(
                    inputs, outputs, size, layer.get("stride", 1), 1, bias="bias" in own
                )
            case "batch_norm":
                module = nn.BatchNorm2d(len(own["weight"]))
            case "global_pool":
                module = nn.Sequential(nn.AdaptiveAvgPool2d(1), nn.Flatten())
            case kind:
                module = {
                    "relu": nn.ReLU(True),
                    "max_pool": nn.MaxPool2d(2),
                    "flatten": nn.Flatten(),
                }[kind]
        module.load_state_dict({key: torch.tensor(array) for key, array in own.items()})
        yield module


class Files(torch.utils.data.Dataset):
    def __init__(self, paths):
        self.paths = paths

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return torch.from_numpy(np.atleast_3d(np.array(Image.open(self.paths[index]))))


@torch.inference_mode()
def predict(args):
    arrays = dict(np.load(args.checkpoint))
    metadata = json.loads(arrays["metadata"].item())
    model = nn.Sequential(*loaded(arrays, metadata["network"], "network.")).eval()
    model = model.to(memory_format=torch.channels_last)
    mean, deviation = (
        torch.tensor(arrays[f"network.0.layers.0.{n}"]) for n in ("mean", "deviation")
    )
    temperature, offsets = metadata["temperature"], torch.tensor(metadata["head"]["offsets"] or 0.0)
    has_planes = isinstance(model[0], nn.Conv2d)
    paths = [f"{folder}/{name}" for folder, _, names in os.walk(args.folder) for name in names]
    names = iter(paths)
    workers = {"num_workers": os.cpu_count(), "multiprocessing_context": "fork"}
    for images in torch.utils.data.DataLoader(Files(paths), 256, **workers):
        x = (images - mean) / deviation
        with torch.autocast("cpu", torch.bfloat16, enabled=args.bf16):
            logits = model(x.permute(0, 3, 1, 2) if has_planes else x)
        best = logits.argmax(1)
        probabilities = (logits.float() / temperature + offsets).softmax(1)
        answers = zip(probabilities[range(len(best)), best].tolist(), best.tolist(), strict=True)
        print("\n".join(f"{next(names)}\t{metadata['classes'][n]}\t{p:.4f}" for p, n in answers))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=("train-mlp", "train-cnn", "predict"))
    parser.add_argument("folder")
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--checkpoint", type=Path)
    for switch in ("--bf16", "--flip"):
        parser.add_argument(switch, action="store_true")
    args = parser.parse_args()
    torch.manual_seed(args.seed)
    if args.job == "predict":
        predict(args)
    else:
        x, y, test_x, test_y = map(torch.from_numpy, folders.load(args.folder))
        logits = (train_mlp if args.job == "train-mlp" else train_cnn)(args, x, y, test_x)
        print(f"{(logits.argmax(1) == test_y).float().mean():.4f}")

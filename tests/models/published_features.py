"""Writes published_features.npz with the publishers' code. Needs torch, timm and transformers."""

from pathlib import Path

import numpy as np

FILE = Path(__file__).with_suffix(".npz")


def picture():
    """Return a batch of one image, 112 high and 168 wide: a disc on waves of colour."""
    y, x = np.mgrid[:112, :168]
    waves = np.dstack([np.sin(x / 9 + y / 23), np.cos(y / 7), np.sin(x * y / 900)])
    disc = np.hypot(x - 70, y - 50) < 30
    return np.where(disc[..., None], [230, 40, 60], 128 + 100 * waves).astype(np.uint8)[None]


def _features(name):
    import timm
    import torch
    from transformers import Dinov2Model

    scaled = (picture() / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    x = torch.tensor(scaled, dtype=torch.float32).permute(0, 3, 1, 2)
    torch.set_grad_enabled(False)
    if name.startswith("resnet"):
        return timm.create_model(f"{name}.a1_in1k", pretrained=True, num_classes=0).eval()(x)[0]
    model = Dinov2Model.from_pretrained(f"facebook/{name}").eval()
    states, parts = model(x, output_hidden_states=True).hidden_states, []
    for block, gain in ((12, 1), (8, 0.7)):
        tokens = gain * model.layernorm(states[block])[0]
        middle = tokens[1:].reshape(8, 12, -1)[2:6, 3:9].mean((0, 1))
        parts += [tokens[0], middle, tokens[1:].amax(0), tokens[1:].amin(0)]
    return torch.cat(parts)


if __name__ == "__main__":
    names = ["resnet18", "resnet50", "dinov2-small", "dinov2-base"]
    np.savez(FILE, **{name: _features(name).half().numpy() for name in names})

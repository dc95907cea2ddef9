"""Writes the checkpoints that pin a released format, with the answers that each gave.

Run it once for each format, with that release installed: `python released.py format-1`.
"""

import json
import os
import signal
import sys
import tempfile
from contextlib import chdir, suppress
from pathlib import Path

import numpy as np
from PIL import Image

import imagerec

CUSTOM_LAYERS = [
    {"type": "conv", "channels": 4, "stride": 2, "bias": True},
    {"type": "residual", "layers": [{"type": "conv", "channels": 4}, {"type": "gelu"}]},
    {"type": "average_pool"},
    {"type": "layer_norm"},
    {"type": "flatten"},
    {"type": "dropout", "rate": 0.1},
    {"type": "dense", "units": 6},
    {"type": "tanh"},
]
TINY_MLP = {"hidden": [8], "pca": 6}
CLASSIFIERS = {
    "mlp": TINY_MLP | {"flip": True, "group": r"^\d"},
    "cnn": {"model": "cnn", "width": 4, "components": 3, "depth": 1, "size": 16},
    "custom-layers": {"model": "cnn", "layers": CUSTOM_LAYERS, "resize": "pad", "size": 12},
    "resnet18": {"model": "resnet18", "size": 32},
    "resnet50-fine-tuned": {"model": "resnet50", "size": 32, "fine_tune": True, "stages": 1},
    "dinov2-small": {"model": "dinov2-small", "size": 28},
}
GENERATORS = {
    **{f"{kind}rbm": {"hidden": 5} for kind in ("", "gaussian-", "spike-slab-", "subspace-")},
    **{method: {"hidden": [6, 4]} for method in ("dbn", "dbm")},
    **{method: {"hidden": [6], "code": 2} for method in ("autoencoder", "vae")},
    "draw": {"hidden": 4, "code": 2, "steps": 2},
}


def write_images(root, count=20, first=0):
    """Write 10×8 colour images from a formula, which no change of NumPy's generators can alter."""
    paths = []
    for kind, name in enumerate(("cat", "dog", "fox")):
        Path(root, name).mkdir(parents=True)
        for n in range(first, first + count):
            noise = (np.arange(240) + 240 * (3 * n + kind)) ** 2 * 7919 % 100_003 % 200
            pixels = noise.reshape(8, 10, 3).astype(np.uint8)
            pixels[2 * kind : 2 * kind + 3] += 40
            paths.append(Path(root, name, f"{n % 10}-{n}.png"))
            Image.fromarray(pixels).save(paths[-1])
    return paths


def answers(checkpoint, paths):
    found = {"features": imagerec.embed(paths, checkpoint).features.tolist()}
    if classes := imagerec.inspect(checkpoint).classes:
        tops = (dict(one.top) for one in imagerec.predict(paths, checkpoint, top_k=len(classes)))
        return found | {"probabilities": [[top[name] for name in classes] for top in tops]}
    scores = imagerec.evaluate_generator(paths[0].parent, checkpoint)
    return found | {"squared_error": scores.squared_error}


class _Interrupter(imagerec.Monitor):
    def epoch(self, record):
        if record["epoch"] == 2:
            signal.raise_signal(signal.SIGINT)


def _tiny_weights(model):
    import tiny_backbones
    from safetensors.numpy import save_file

    from imagerec.models.catalogue import FAMILIES

    FAMILIES[model] = family = tiny_backbones.FAMILIES[model]
    family.width = 12 if model.startswith("dino") else 2
    save_file(dict(tiny_backbones.make_weights(family)), f"{model}.safetensors")
    return f"{model}.safetensors"


def main(folder):
    write_images("data")
    probes = write_images("new", 1, first=50)
    for name, settings in CLASSIFIERS.items():
        if settings.get("model", "cnn") != "cnn":
            settings = settings | {"weights": _tiny_weights(settings["model"])}
        imagerec.train("data", folder / f"{name}.npz", cache=False, epochs=6, **settings)
    for method, settings in GENERATORS.items():
        steps = {"epochs": 8, "batch_size": 8, "size": 6, "color": "grey"}
        imagerec.pretrain("data", folder / f"{method}.npz", method=method, **steps, **settings)
    for method in ("draw", "subspace-rbm"):  # These stay whole inside a classifier.
        imagerec.train("data", folder / f"on-{method}.npz", init=folder / f"{method}.npz", epochs=2)
    expected = {file.stem: answers(file, probes) for file in sorted(folder.glob("*.npz"))}

    with suppress(KeyboardInterrupt):
        imagerec.train("data", epochs=6, monitor=_Interrupter(), **TINY_MLP)
    (folder / "unfinished.resume.npz").write_bytes(Path("model.resume.npz").read_bytes())
    expected["unfinished"] = answers(imagerec.train("data", resume=True).checkpoint, probes)
    lines = (f"{json.dumps(name)}: {json.dumps(found)}" for name, found in expected.items())
    (folder / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    sys.path.insert(0, os.fspath(Path(__file__).resolve().parent.parent))
    destination = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        main(destination)

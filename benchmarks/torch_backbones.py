"""The publishers' implementations of the pretrained networks, and PyTorch's `predict`.

python torch_backbones.py WEIGHTS.pt PHOTO
"""

import sys

import numpy as np
import torch
from PIL import Image

MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def published(name):
    """Return the network, and a function from it and a batch to the features."""
    if name == "dinov2-small":
        from transformers import Dinov2Model

        model = Dinov2Model.from_pretrained("facebook/dinov2-small").eval()
        return model, lambda model, x: model(x).pooler_output
    import timm

    model = timm.create_model(f"{name}.a1_in1k", pretrained=True, num_classes=0).eval()
    return model, lambda model, x: model(x)


def as_batch(images):
    return torch.from_numpy((images / np.float32(255) - MEAN) / DEVIATION).permute(0, 3, 1, 2)


if __name__ == "__main__":  # TorchScript, so that it imports no model library.
    photo = Image.open(sys.argv[2]).convert("RGB").resize((224, 224))
    with torch.inference_mode():
        print(int(torch.jit.load(sys.argv[1])(as_batch(np.asarray(photo)[None])).argmax()))

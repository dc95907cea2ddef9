"""The publishers' networks in PyTorch, and what a user of PyTorch does with a folder of photos.

python torch_backbones.py probe FOLDER       # Prints the accuracy on FOLDER/test.
python torch_backbones.py fine-tune FOLDER   # Likewise.
python torch_backbones.py predict PHOTO      # With DINOv2-S, as transformers loads it.
python torch_backbones.py exported PHOTO     # With exported.pt2, which needs no model library.
"""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import torch
from PIL import Image

MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
SIZE, BATCH, EPOCHS = (224, 224), 32, 6
QUICKEST = torch.bfloat16 if torch.ops.mkldnn._is_mkldnn_bf16_supported() else torch.float32


def published(name):
    """Return the network, and a function from it and a batch to the features."""
    if name.startswith("dinov2"):
        from transformers import Dinov2Model

        model = Dinov2Model.from_pretrained(f"facebook/{name}").eval()
        return model, lambda model, x: model(x).pooler_output
    import timm

    model = timm.create_model(f"{name}.a1_in1k", pretrained=True, num_classes=0).eval()
    return model, lambda model, x: model(x)


def as_batch(images):
    return torch.from_numpy((images / np.float32(255) - MEAN) / DEVIATION).permute(0, 3, 1, 2)


def read(path):
    with Image.open(path) as image:
        image.draft("RGB", SIZE)
        return np.asarray(image.convert("RGB").resize(SIZE))


def read_folder(folder):
    paths = sorted(folder.glob("*/*"))
    with ThreadPoolExecutor() as threads:
        return np.stack([*threads.map(read, paths)]), np.array([one.parent.name for one in paths])


def batches(images, size=BATCH):
    return (as_batch(images[start : start + size]) for start in range(0, len(images), size))


@torch.inference_mode()
def probe(train, labels, test):
    """Logistic regression on DINOv2-S's class token and mean patch."""
    from sklearn.linear_model import LogisticRegression

    model = published("dinov2-small")[0].to(QUICKEST)

    def features(images):
        for x in batches(images, 16):
            tokens = model(x.to(QUICKEST)).last_hidden_state.float().numpy()
            yield from np.hstack([tokens[:, 0], tokens[:, 1:].mean(axis=1)])

    regression = LogisticRegression(C=0.03, max_iter=300).fit([*features(train)], labels)
    return regression.predict([*features(test)])


def fine_tune(train, labels, test):
    """All of ResNet-18, for one cycle of the learning rate."""
    classes, numbers = np.unique(labels, return_inverse=True)
    model, steps = published("resnet18")[0], len(train) // BATCH
    model.reset_classifier(len(classes))
    model.to(memory_format=torch.channels_last).train()
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.05, fused=True)
    cycle = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-3, total_steps=EPOCHS * steps)
    loss, random = torch.nn.CrossEntropyLoss(label_smoothing=0.1), np.random.default_rng(0)
    precision = torch.autocast("cpu", enabled=QUICKEST is torch.bfloat16)
    for _ in range(EPOCHS):
        for chosen in random.choice(len(train), (steps, BATCH), replace=False):
            images = train[chosen]
            images[::2] = images[::2, :, ::-1]
            with precision:
                cost = loss(model(as_batch(images)), torch.from_numpy(numbers[chosen]))
            cost.backward()
            optimizer.step()
            optimizer.zero_grad()
            cycle.step()
    with torch.inference_mode(), precision:
        return classes[torch.cat([model.eval()(x).argmax(1) for x in batches(test)])]


if __name__ == "__main__":
    job, path = sys.argv[1], Path(sys.argv[2])
    if job in ("predict", "exported"):
        if job == "predict":
            network = published("dinov2-small")[0]
        else:
            network = torch.export.load("exported.pt2").module()
        with torch.inference_mode():
            network(as_batch(read(path)[None]))
    else:
        test, answers = read_folder(path / "test")
        guesses = {"probe": probe, "fine-tune": fine_tune}[job](*read_folder(path / "train"), test)
        print(np.mean(guesses == answers))

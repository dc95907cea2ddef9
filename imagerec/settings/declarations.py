"""Every setting, declared once. Flags, TOML keys, the reference page and checkpoints follow it."""

from dataclasses import dataclass, field, fields
from typing import Any

from imagerec.data.sources.layout import Layout
from imagerec.settings.kinds import (
    DURATION,
    FACTOR,
    FRACTION,
    LAYERS,
    NOT_NEGATIVE,
    PATH,
    POSITIVE,
    PROPORTION,
    SIZE,
    SWITCH,
    TEXT,
    TEXTS,
    WIDTHS,
    Kind,
    choice,
    whole,
)

AUTO = "auto"
PRETRAINED = ("resnet18", "resnet50", "dinov2-small", "dinov2-base")
CLASSIFIERS = ("mlp", "cnn", *PRETRAINED)
MACHINES = ("rbm", "gaussian-rbm", "spike-slab-rbm", "subspace-rbm", "dbn")
METHODS = ("autoencoder", *MACHINES, "dbm", "vae", "draw")

# The headings of `--help`, in their order.
SECTIONS = (
    COMMON := "Common options",
    DATA := "Finding images and labels",
    IMAGES := "Preparing images",
    VALIDATION := "Validation and gates",
    AUGMENTATION := "Augmentation",
    BACKBONE := "Starting from trained weights",
    NETWORK := "The network",
    TRAINING := "Training",
    RUNNING := "Cores and the cache",
)


def setting(
    section: str,
    default: Any,
    kind: Kind,
    help: str,
    *,
    adapts: bool = False,
    models: tuple[str, ...] = (),
) -> Any:
    """Declare a setting. If it `adapts`, the model and the data replace its default."""
    metadata = {"section": section, "kind": kind, "help": help, "adapts": adapts, "models": models}
    return field(default=default, metadata=metadata)


def _label_setting(kind: Kind, help: str) -> Any:
    """Declare a way to read labels. Unless it is given, the data's content decides."""
    return setting(DATA, None, kind, help, models=CLASSIFIERS)


@dataclass(frozen=True)
class Declarations:
    """Everything that decides what a run learns. `Settings` adds the ways to combine them."""

    model: str = setting(
        COMMON,
        AUTO,
        choice(AUTO, *CLASSIFIERS),
        "The kind of network. auto takes mlp for small images and dinov2-small for photos.",
        models=CLASSIFIERS,
    )
    method: str | None = setting(
        COMMON, None, choice(*METHODS), "The kind of model.", models=METHODS
    )
    hidden: tuple[int, ...] = setting(
        NETWORK,
        (256, 256),
        WIDTHS,
        "Widths of the hidden layers, or none.",
        adapts=True,
        models=("mlp", *PRETRAINED, *METHODS),
    )
    activation: str = setting(
        NETWORK,
        "relu",
        choice("relu", "sigmoid", "tanh"),
        "The hidden units' function.",
        models=("mlp", *PRETRAINED),
    )
    pca: int = setting(
        NETWORK,
        0,
        whole(0),
        "Principal components that replace the pixels; 0 keeps the pixels.",
        adapts=True,
        models=("mlp",),
    )
    whiten: float = setting(
        NETWORK,
        0.0,
        PROPORTION,
        "Evens out the components: 0 not at all, 1 fully.",
        adapts=True,
        models=("mlp",),
    )
    width: int = setting(
        NETWORK, 64, whole(4, 1024), "Channels of the first stage.", adapts=True, models=("cnn",)
    )
    depth: int = setting(
        NETWORK, 0, whole(0, 64), "Residual blocks added to each stage.", models=("cnn",)
    )
    fine_patches: bool = setting(
        NETWORK,
        False,
        SWITCH,
        "Halve the first layer's stride, down to 1: more accurate, but slower.",
        models=("cnn",),
    )
    components: int = setting(
        NETWORK,
        0,
        whole(0),
        "Principal components of the first layer's patches; 0 takes 24, or 12 of 3×3 patches.",
        adapts=True,
        models=("cnn",),
    )
    layers: list[dict[str, Any]] | None = setting(
        NETWORK, None, LAYERS, "The network, layer by layer (TOML only).", models=("cnn",)
    )
    weights: str | None = setting(
        BACKBONE,
        None,
        PATH,
        "A local safetensors file or folder, in place of the download.",
        models=PRETRAINED,
    )
    fine_tune: bool = setting(
        BACKBONE, False, SWITCH, "Train the backbone's last stages too.", models=PRETRAINED
    )
    stages: int = setting(
        BACKBONE,
        2,
        whole(1, 4),
        "How many of a ResNet's four stages, or of DINOv2's blocks, to fine-tune.",
        models=PRETRAINED,
    )
    code: int = setting(
        NETWORK,
        30,
        whole(1),
        "Numbers in the code; for draw, in each step.",
        adapts=True,
        models=("autoencoder", "vae", "draw"),
    )
    sampler: str = setting(
        NETWORK,
        "cd",
        choice("cd", "pcd", "perturb-and-map"),
        "Where the model's samples come from.",
        adapts=True,
        models=MACHINES,
    )
    steps: int = setting(
        NETWORK,
        1,
        whole(1, 1000),
        "Sampling steps for each update, or draw's glimpses.",
        adapts=True,
        models=(*MACHINES, "dbm", "draw"),
    )
    attention: bool = setting(
        NETWORK, True, SWITCH, "Read and write through a window.", models=("draw",)
    )
    dropout: float = setting(
        NETWORK,
        0.0,
        FRACTION,
        "Share of units dropped in training.",
        adapts=True,
        models=CLASSIFIERS,
    )

    size: tuple[int, int] | None = setting(COMMON, None, SIZE, "Input size in pixels.", adapts=True)
    color: str | None = setting(IMAGES, None, choice("grey", "rgb"), "Colour mode.", adapts=True)
    resize: str = setting(
        IMAGES,
        "stretch",
        choice("stretch", "pad", "crop"),
        "How an image of another shape is fitted.",
    )
    background: str | None = setting(
        IMAGES,
        None,
        choice("black", "grey", "white"),
        "What shows through transparency.",
        adapts=True,
    )
    val_fraction: float = setting(
        VALIDATION,
        0.2,
        FRACTION,
        "Share of each class held out for validation; 0 for none.",
        adapts=True,
    )
    group: str | None = setting(
        VALIDATION,
        None,
        TEXT,
        "Keeps related images on one side of the split: 'subfolder', 'column:NAME' of the "
        "labels file, a regular expression to find in the file name, or 'original' for names that "
        "show an augmented copy. By default copies and likely groups are found; 'none' stops that.",
    )

    path_column: str | None = _label_setting(
        TEXT, "The column of the labels file that names the images."
    )
    label_column: str | None = _label_setting(TEXT, "The column that holds the labels.")
    split_column: str | None = _label_setting(TEXT, "The column that holds the splits, or none.")
    label_pattern: str | None = _label_setting(
        TEXT, "A regular expression whose first group finds the label in a file's name."
    )
    label_case: str | None = _label_setting(
        choice("keep", "merge"), "What to do with labels that differ only by letter case."
    )
    multi_label: bool = setting(
        DATA, False, SWITCH, "Let an image have several tags.", models=CLASSIFIERS
    )
    tag_separator: str | None = _label_setting(TEXT, "What stands between the tags in one cell.")
    train_folder: str | None = setting(
        DATA,
        None,
        TEXT,
        "The folder of the training split; . if the data's folders are the classes.",
    )
    val_folder: str | None = setting(DATA, None, TEXT, "The folder of the validation split.")
    test_folder: str | None = setting(DATA, None, TEXT, "The folder of the test split.")
    exclude: tuple[str, ...] = setting(
        DATA, (), TEXTS, "Leave out the folders that match this name or pattern; may be repeated."
    )
    keep_masks: bool = setting(
        DATA, False, SWITCH, "Read segmentation masks beside photos as images too."
    )

    optimizer: str = setting(
        TRAINING,
        "adamw",
        choice("adamw", "sgd", "muon"),
        "The update rule. Muon takes the filters, or an MLP's hidden layers, and AdamW the rest.",
        adapts=True,
    )
    lr: float = setting(COMMON, 0.01, POSITIVE, "Peak learning rate.", adapts=True)
    momentum: float = setting(TRAINING, 0.9, FRACTION, "Momentum, or AdamW's beta 1.", adapts=True)
    weight_decay: float = setting(
        TRAINING, 0.0, NOT_NEGATIVE, "Decoupled weight decay.", adapts=True
    )
    schedule: str = setting(
        TRAINING,
        "linear",
        choice("linear", "cosine", "constant"),
        "How the rate falls after warm-up.",
    )
    warmup: float = setting(
        TRAINING, 0.15, FRACTION, "Share of the run in which the rate rises.", adapts=True
    )
    epochs: int = setting(COMMON, 10, whole(1), "Passes over the training images.", adapts=True)
    effort: float = setting(COMMON, 1.0, FACTOR, "Multiply the default number of epochs instead.")
    time: float | None = setting(
        COMMON, None, DURATION, "Fit the whole run into this time instead."
    )
    patience: int | None = setting(
        TRAINING,
        None,
        whole(1),
        "Stop after this many epochs without a better score; keep the best weights.",
    )
    batch_size: int = setting(TRAINING, 256, whole(1), "Images in a step.", adapts=True)
    shard_size: int = setting(
        TRAINING, 256, whole(1), "Images in the part of a batch that one core takes.", adapts=True
    )
    label_smoothing: float = setting(
        TRAINING,
        0.1,
        FRACTION,
        "Share of a label spread over all classes.",
        adapts=True,
        models=CLASSIFIERS,
    )
    balance: bool = setting(
        TRAINING,
        True,
        SWITCH,
        "Treat rare classes as no less likely than common ones.",
        models=CLASSIFIERS,
    )
    max_restarts: int = setting(
        TRAINING, 5, whole(0, 100), "Fresh starts allowed after a run diverges."
    )
    seed: int = setting(
        COMMON, 0, whole(0, 2**63 - 1), "Seeds the split, the weights and the batches."
    )

    flip: bool = setting(
        AUGMENTATION, False, SWITCH, "Mirror images left to right, in prediction too."
    )
    rotate: bool = setting(
        AUGMENTATION,
        False,
        SWITCH,
        "Use quarter turns and both flips, in prediction too: for cells, parts and aerial views.",
    )
    shift: float = setting(
        AUGMENTATION, 0.0, FRACTION, "Largest random shift, as a share of the side.", adapts=True
    )
    zoom: float = setting(
        AUGMENTATION,
        0.0,
        FRACTION,
        "Largest share of the side that a random zoom cuts away.",
        adapts=True,
    )
    cutout: float = setting(
        AUGMENTATION,
        0.0,
        FRACTION,
        "Side of a randomly hidden box, as a share of the side.",
        adapts=True,
    )
    brightness: float = setting(
        AUGMENTATION, 0.0, FRACTION, "Largest random change in brightness, as a share.", adapts=True
    )


DECLARED = {declared.name: declared for declared in fields(Declarations)}
LAYOUT_SETTINGS = tuple(one.name for one in fields(Layout) if one.name in DECLARED)


def settings_of(*kinds: str) -> list[str]:
    """Name the settings that apply to any of these models or methods."""
    return [
        name for name, one in DECLARED.items() if set(kinds) & set(one.metadata["models"] or kinds)
    ]

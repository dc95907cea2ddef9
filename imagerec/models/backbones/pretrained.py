"""What the pretrained models share: published weights, and a head on their features."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from imagerec.errors import ImagerecError
from imagerec.models.family import Design, Family, Task, default_epochs, power_of_two
from imagerec.nn.activations import Dropout
from imagerec.nn.dense import Dense
from imagerec.nn.layer import Layer
from imagerec.nn.network import Network
from imagerec.nn.normalisation import Standardise
from imagerec.nn.parameters import Parameter, Shape, fixed
from imagerec.runtime.backend import Array, Random, xp
from imagerec.settings.values import Settings

WEIGHTS_FILE = "model.safetensors"
# All three networks were trained on inputs scaled by ImageNet's channel statistics.
_MEAN, _DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Tensors:
    """The arrays of a safetensors file, each checked as it is taken."""

    def __init__(self, path: Path, fix: str) -> None:
        self.path, self.fix = path, fix

    @cached_property
    def _arrays(self) -> dict[str, Array]:
        from safetensors import SafetensorError
        from safetensors.numpy import load_file

        try:
            return load_file(self.path)
        except (SafetensorError, OSError, TypeError, KeyError) as error:
            raise self._refusal(f"it is not a whole safetensors file ({error})") from None

    def __call__(self, name: str, shape: Shape) -> Array:
        """A size of -1 in `shape` accepts any size."""
        if name not in self._arrays:
            raise self._refusal(f"it has no array {name}")
        array = self._arrays[name]
        sizes = zip(shape, array.shape, strict=False)
        if array.ndim != len(shape) or any(want not in (-1, have) for want, have in sizes):
            raise self._refusal(f"{name} has shape {array.shape}, not {shape}")
        return array.astype(xp.float32, copy=False)

    def _refusal(self, reason: str) -> ImagerecError:
        return ImagerecError(f"Cannot use the weights in {self.path}: {reason}. {self.fix}")


Copy = Callable[[Tensors], None]  # Gives some layers their published weights.


def start_at(parameter: Parameter, stored: Array) -> None:
    parameter.initialise = fixed(parameter.from_stored(stored))


class Pretrained(Family):
    """A published backbone under a linear head."""

    channels = 3

    repository: str
    side_multiple: int  # Of the default input size.

    @abstractmethod
    def backbone(
        self, inputs: Standardise, task: Task, settings: Settings, copies: list[Copy]
    ) -> list[Layer]:
        """Describe the layers from `inputs` to features, and add to `copies` what fills them."""

    def input_size(self, width: int, height: int) -> tuple[int, int]:
        """Return a square, as the network was trained on."""
        side = round((width * height) ** 0.5 / self.side_multiple) * self.side_multiple
        return side, side

    def defaults(self, settings: Settings, task: Task) -> Settings:
        if settings.fine_tune:
            is_sgd = settings.optimizer == "sgd"
            return settings.with_defaults(
                lr=0.1 if is_sgd else 0.003,
                weight_decay=0.005 if is_sgd else 0.05,
                epochs=default_epochs(settings, 11 * (1000 / task.images) ** 0.5, 2, 30),
                batch_size=32,
                shard_size=16,
                zoom=0.5,
                brightness=0.2,
                dropout=0.2,
            )
        settings.refuse_unused(["stages"], "--fine-tune is not set")
        settings = settings.with_defaults(
            lr=0.003, batch_size=power_of_two(task.images / 8, 32, 512)
        )
        epochs = default_epochs(settings, 400 * settings.batch_size / task.images, 10, 300)
        return settings.with_defaults(epochs=epochs)

    def design(self, settings: Settings, task: Task) -> Design:
        inputs, head = Standardise(), Dense(task.classes)
        copies: list[Copy] = []
        layers = self.backbone(inputs, task, settings, copies)
        # Frozen features are standardised once they are known; see `training.probe`.
        layers += [] if settings.fine_tune else [Standardise()]
        layers += [Dropout(settings.dropout)] if settings.dropout else []

        def prepare(network: Network, sample: Array, random: Random) -> None:
            start_at(inputs.mean, 255 * xp.array(_MEAN))
            start_at(inputs.deviation, 255 * xp.array(_DEVIATION))
            start_at(head.weight, xp.zeros(head.weight.stored_shape))
            tensors = self.tensors(settings.weights, lambda _: None)
            for copy in copies:
                copy(tensors)

        return Design([*layers, head], prepare)

    def tensors(self, weights: str | None, note: Callable[[str], None]) -> Tensors:
        """Find the weights, and download them if need be."""
        if weights is None:
            path = self._from_hub(note).resolve()
            return Tensors(path, "Delete that file to have it downloaded again.")
        path = Path(weights, WEIGHTS_FILE) if Path(weights).is_dir() else Path(weights)
        fix = f"--weights takes the {WEIGHTS_FILE} of {self.repository}, or a folder that has it."
        if not path.is_file():
            raise ImagerecError(f"{path} does not exist. {fix}")
        return Tensors(path, fix)

    def _from_hub(self, note: Callable[[str], None]) -> Path:
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        if isinstance(cached := try_to_load_from_cache(self.repository, WEIGHTS_FILE), str):
            return Path(cached)
        note(f"Downloading {self.repository} from huggingface.co.")
        try:
            return Path(hf_hub_download(self.repository, WEIGHTS_FILE))
        except Exception as error:  # The hub's client passes on its HTTP library's exceptions.
            raise ImagerecError(
                f"Cannot download {self.repository}: {str(error).partition('. ')[0]}."
                f" Check the connection and try again, or fetch {WEIGHTS_FILE} from"
                f" https://huggingface.co/{self.repository} elsewhere and pass it as --weights."
            ) from None

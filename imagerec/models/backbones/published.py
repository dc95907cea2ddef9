"""One record for each backbone: the release of its weights, and its sizes."""

from imagerec.models.backbones.dino import Dino
from imagerec.models.backbones.pretrained import Pretrained
from imagerec.models.backbones.resnet import ResNet
from imagerec.models.backbones.weights import Release

BACKBONES: dict[str, Pretrained] = {
    "resnet18": ResNet(
        Release(
            "timm/resnet18.a1_in1k",
            revision="491b427b45c94c7fb0e78b5474cc919aff584bbf",
            sha256="80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
            size=46_807_446,
        ),
        blocks=(2, 2, 2, 2),
        has_bottlenecks=False,
    ),
    "resnet50": ResNet(
        Release(
            "timm/resnet50.a1_in1k",
            revision="767268603ca0cb0bfe326fa87277f19c419566ef",
            sha256="773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
            size=102_469_840,
        ),
        blocks=(3, 4, 6, 3),
        has_bottlenecks=True,
    ),
    "dinov2-small": Dino(
        Release(
            "facebook/dinov2-small",
            revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
            sha256="ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
            size=88_249_960,
        ),
        width=384,
        blocks=12,
        heads=6,
    ),
    "dinov2-base": Dino(
        Release(
            "facebook/dinov2-base",
            revision="f9e44c814b77203eaa57a6bdbbd535f21ede1415",
            sha256="d73036b56966966d07975d696bde331762f37297e2f095de8cea0040c3aa0841",
            size=346_345_912,
        ),
        width=768,
        blocks=12,
        heads=12,
        outlier_blocks=(8, 11),
    ),
}

"""The network architectures, and the files that store a model."""

from collections.abc import Callable
from functools import partial

from .backbone import Backbone
from .compact import ContrastNet, ShallowNet, SmallNet
from .iresnet import IRESNET_DEPTHS, IResNet
from .lightcnn import LightCNN9, LightCNN29

# Constructors that take the input size, by the name that recipes and model files use.
BACKBONES: dict[str, Callable[[int], Backbone]] = {
    "contrast": ContrastNet,
    "shallow": ShallowNet,
    "small": SmallNet,
    "lightcnn9": LightCNN9,
    "lightcnn29": LightCNN29,
    **{name: partial(IResNet, depths) for name, depths in IRESNET_DEPTHS.items()},
}

from types import SimpleNamespace

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from imagerec.nn.description import parse
from imagerec.nn.network import Network
from imagerec.nn.optimizers import Muon, RunningMean
from imagerec.nn.parameters import Role
from imagerec.training.optimizer import Optimizer, muon_matrices

WIDTH = 4
DENSE, CONV = {"type": "dense", "units": WIDTH}, {"type": "conv", "channels": WIDTH}
RELU, NORM = {"type": "relu"}, {"type": "batch_norm"}


def trees(*leaves):
    """Lists of layers that keep the shape of their input."""

    def nest(inner):
        residual = {"type": st.just("residual"), "layers": inner, "shortcut": inner}
        frozen = {"type": st.just("frozen"), "layers": inner}
        branch = st.fixed_dictionaries(residual) | st.fixed_dictionaries(frozen)
        return st.lists(st.sampled_from(leaves) | branch, max_size=4)

    return st.recursive(st.lists(st.sampled_from(leaves), max_size=3), nest, max_leaves=6)


@given(trees(CONV, NORM, RELU), trees(DENSE, NORM, RELU), st.sampled_from(["muon", "adamw", "sgd"]))
@example([], [DENSE, RELU, {"type": "residual", "layers": [DENSE, RELU]}, DENSE, RELU], "muon")
def test_each_value_has_exactly_one_rule(planes, flat, name):
    layers = [{"type": "planes"}, *planes, {"type": "global_pool"}, *flat, DENSE]
    network = Network(parse(layers), (3, 3, WIDTH))
    network.initialise(np.random.default_rng(0))
    settings = SimpleNamespace(optimizer=name, lr=0.01, momentum=0.9, weight_decay=0.1)
    rules = [[] for _ in range(network.size)]
    for span, rule, _ in Optimizer(network, settings).pieces:
        for of_value in rules[span]:
            of_value.append(rule)
    matrices = muon_matrices(network) if name == "muon" else []
    for parameter in network.trained:
        for (rule,) in rules[parameter.span]:
            assert isinstance(rule, Muon) == (parameter in matrices)
            assert isinstance(rule, RunningMean) == (parameter.role == Role.STATISTIC)
            assert bool(rule.decay) == (parameter.role in (Role.FILTER, Role.WEIGHT))

"""Tiny machines against exact enumeration of their energies, written out here on their own."""

from itertools import product

import numpy as np
import pytest
from gradients import check_gradients, check_parameters, random_network
from numpy.testing import assert_allclose

from imagerec.nn.generative.base import log_mean_exp
from imagerec.nn.generative.rbm import Rbm
from imagerec.nn.generative.rbm_variants import GaussianRbm, SpikeSlabRbm, SubspaceRbm
from imagerec.nn.generative.stacks import Dbm, Dbn
from imagerec.nn.layer import Run

PIXELS, UNITS = 3, 2
KINDS = {
    "binary": lambda: Rbm(UNITS),
    "gaussian": lambda: GaussianRbm(UNITS, deviation=0.8),
    "spike and slab": lambda: SpikeSlabRbm(UNITS, precision=1.5),
    "subspace": lambda: SubspaceRbm(UNITS, group=2),
}
BINARY = [name for name in KINDS if name != "gaussian"]
MACHINES = KINDS | {"dbn": lambda: Dbn([Rbm(4), Rbm(2)]), "dbm": lambda: Dbm((4, 2), chains=3)}


def states(count):
    return np.array(list(product((0.0, 1.0), repeat=count)))


def built(layer):
    return layer, random_network([layer], (PIXELS,))


def log_weight(m, x, h):
    """log Σ exp(-E(x, h, s)) over the further hidden values s, if the kind has any."""
    a, b, c = x @ m.weight.value, m.visible.value, m.hidden.value
    if isinstance(m, GaussianRbm):
        return -((x - b) ** 2).sum() / (2 * m.deviation**2) + a @ h / m.deviation**2 + c @ h
    if isinstance(m, SpikeSlabRbm):
        s, alpha, mu = np.linspace(-12, 12, 2001)[:, None], m.precision, m.slab_mean.value
        terms = a * s * h - alpha * s**2 / 2 + alpha * mu * s * h - alpha * mu**2 * h / 2 + c * h
        return b @ x + np.logaddexp.reduce(terms, axis=0).sum()
    if isinstance(m, SubspaceRbm):
        gated = states(m.group * UNITS) * np.tile(h, m.group)
        return b @ x + c @ h + np.logaddexp.reduce(gated @ (a + m.offsets.value))
    return a @ h + b @ x + c @ h


def joint(machine):
    return np.array([[log_weight(machine, x, h) for h in states(UNITS)] for x in states(PIXELS)])


def normalised(log_weights):
    return np.exp(log_weights - np.logaddexp.reduce(log_weights, axis=-1, keepdims=True))


def frequencies(samples):
    codes = (samples @ 2 ** np.arange(samples.shape[1])[::-1]).astype(int)
    return np.bincount(codes, minlength=2 ** samples.shape[1]) / len(samples)


@pytest.mark.parametrize("kind", KINDS)
def test_free_energy_and_hidden_conditional(kind):
    machine, _ = built(KINDS[kind]())
    log_weights, x = joint(machine), states(PIXELS)
    assert np.ptp(machine.free_energy(x) + np.logaddexp.reduce(log_weights, axis=1)) < 1e-8
    assert_allclose(machine(x, Run())[0], normalised(log_weights) @ states(UNITS))


@pytest.mark.parametrize("kind", BINARY)
def test_gibbs_sampling_reaches_the_exact_distribution(kind, random):
    machine, _ = built(KINDS[kind]())
    samples = machine._walk(machine._infer(np.zeros((20_000, PIXELS)), Run()), 12, random)
    exact = normalised(np.logaddexp.reduce(joint(machine), axis=1))
    assert_allclose(frequencies(samples), exact, atol=0.012)


def test_gaussian_sampling_reaches_the_exact_mixture(random):
    machine, _ = built(KINDS["gaussian"]())
    h, b = states(UNITS), machine.visible.value
    centres = b + h @ machine.weight.value.T
    shares = normalised(h @ machine.hidden.value + ((centres**2).sum(1) - b @ b) / (2 * 0.8**2))
    samples = machine._walk(machine._infer(np.zeros((20_000, PIXELS)), Run()), 30, random)
    assert_allclose(samples.mean(0), shares @ centres, atol=0.03)
    assert_allclose((samples**2).mean(0), shares @ centres**2 + 0.8**2, rtol=0.04)


def test_perturb_and_map_is_exact_without_couplings(random):
    machine, _ = built(Rbm(UNITS, steps=2, perturb=True))
    machine.weight.value[...] = 0
    samples = machine._model_sample(machine._infer(np.zeros((20_000, PIXELS)), Run()), random)
    assert_allclose(frequencies(samples), normalised(joint(machine)[:, 0]), atol=0.012)


@pytest.mark.parametrize("kind", KINDS)
def test_the_update_is_the_gradient_of_the_free_energy_gap(kind, random):
    machine, network = built(KINDS[kind]())
    data, model = random.random((4, PIXELS)), random.random((5, PIXELS))
    run = Run(gradient=np.zeros(network.size))
    machine._add_contrast(machine._infer(np.vstack([data, model]), run), len(data), run)

    def gap():
        return machine.free_energy(data).mean() - machine.free_energy(model).mean()

    check_parameters(network, gap, run.gradient, random)


@pytest.mark.parametrize("kind", MACHINES)
def test_features_have_gradients(kind):
    check_gradients([MACHINES[kind]()], (PIXELS,))


@pytest.mark.parametrize("kind", ["binary", "gaussian", "dbn", "dbm"])
def test_plain_layers_give_the_same_features(kind, random):
    machine, x = built(MACHINES[kind]())[0], random.random((4, PIXELS))
    y = x
    for weight, bias, activation in machine.as_plain_layers():
        y = activation(y @ weight + bias, Run())[0]
    assert_allclose(y, machine(x, Run())[0])


@pytest.mark.parametrize("kind", ["spike and slab", "subspace"])
def test_gated_machines_have_no_plain_layers(kind):
    assert built(MACHINES[kind]())[0].as_plain_layers() is None


def test_ais_finds_the_partition_function(random):
    machine, _ = built(Rbm(UNITS))
    machine.weight.value[...] *= 4
    estimate = log_mean_exp(machine.anneal(100, random, temperatures=300))
    assert estimate == pytest.approx(np.logaddexp.reduce(joint(machine).ravel()), abs=0.03)


def test_each_shard_advances_its_own_chains(random):
    machine, network = built(Rbm(UNITS, chains=4))
    run = Run(gradient=np.zeros(network.size), shard=(1, 2))
    machine.learn(random.random((2, PIXELS)), run)
    change = run.gradient[machine.particles.span].reshape(4, PIXELS)
    assert not change[0::2].any()
    assert set((machine.particles.value + change)[1::2].round(9).ravel()) <= {0, 1}


@pytest.mark.parametrize("chains", [0, 5])
@pytest.mark.parametrize("kind", [Rbm, GaussianRbm, SpikeSlabRbm, SubspaceRbm])
def test_learning_contrasts_the_data_with_the_models_samples(kind, chains, random, monkeypatch):
    machine, network = built(kind(UNITS, chains=chains))
    data, drawn = states(PIXELS)[:3], states(PIXELS)[3 : 3 + (chains or 3)]
    model = machine.particles.value.copy() if chains else drawn
    monkeypatch.setattr(machine, "_model_sample", lambda *_: drawn)
    machine.learn(data, run := Run(gradient=np.zeros(network.size)))
    run.gradient[machine.particles.span] = 0  # It holds the chains' change.

    def gap():
        return machine.free_energy(data).mean() - machine.free_energy(model).mean()

    check_parameters(network, gap, run.gradient, random)


def dbm_energy(machine, layers):
    centres = [machine.centre.value, *[1 / (1 + np.e**2)] * 2]
    u = [layer - centre for layer, centre in zip(layers, centres, strict=True)]
    pairs = sum(((u[k] @ w.value) * u[k + 1]).sum(1) for k, w in enumerate(machine.weights))
    return -pairs - sum(x @ b.value for x, b in zip(layers, machine.biases, strict=True))


def test_the_deep_machine_against_its_energy(random):
    machine, network = built(Dbm((2, 2), chains=1))
    everything = states(PIXELS + 4)
    layers = np.hsplit(everything, [3, 5])
    exact = normalised(-dbm_energy(machine, layers))
    middle = exact.reshape(8, 4, 4).transpose(0, 2, 1)
    expected = (middle / middle.sum(-1, keepdims=True)) @ states(2)
    assert_allclose(machine.conditional(layers, 1).reshape(8, 4, 4, 2)[:, 0], expected)
    samples = np.hstack(machine._walk(np.zeros((20_000, 7)), 10, random))
    assert_allclose(frequencies(samples), exact, atol=0.006)

    data, model = machine.mean_field(states(PIXELS)), [layer[::5] for layer in layers]
    assert_allclose(data[1], machine.conditional(data, 1), atol=1e-3)
    machine.add_contrast(data, model, run := Run(gradient=np.zeros(network.size)))

    def gap():
        return dbm_energy(machine, data).mean() - dbm_energy(machine, model).mean()

    check_parameters(network, gap, run.gradient, random)

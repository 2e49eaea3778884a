"""The ECG network's training data, and the properties that let it run as a stream."""

import numpy as np
import pytest
import torch

from protoserve.ecg.network import shapes
from protoserve.ecg.signal.frames import FRAME
from protoserve_training.ecg.data import segments
from protoserve_training.ecg.data.batches import random_batch
from protoserve_training.ecg.data.noises import Noises
from protoserve_training.ecg.data.sources import LENGTH, Sources
from protoserve_training.ecg.found_beats import order_of
from protoserve_training.ecg.joint import network_recipe
from protoserve_training.ecg.losses import EcgObjective
from protoserve_training.ecg.network.size import remembered
from protoserve_training.ecg.network.whole import EcgNetwork
from protoserve_training.ecg.simulator import laying
from protoserve_training.ecg.simulator.rhythms import RHYTHMS
from protoserve_training.families.parts import fitted_offsets
from protoserve_training.loop import tensors
from protoserve_training.muon import Muon


@pytest.fixture(scope="module")
def network():
    torch.manual_seed(0)
    return EcgNetwork(network_recipe().model)


@pytest.mark.parametrize("rhythm", RHYTHMS, ids=lambda one: one.play.__name__)
def test_a_simulated_rhythm_has_its_labels_where_its_waves_are(rhythm, monkeypatch):
    monkeypatch.setattr(laying, "RHYTHMS", [rhythm])
    for seed in range(8):
        made = laying.Simulator([], []).segment(LENGTH, 2, np.random.default_rng(seed))
        places = made.beats["place"]
        assert np.isfinite(made.signal).all()
        assert (np.diff(places) > shapes.CLOSEST).all()
        around = made.signal.take(places.astype(int)[:, None] + np.arange(-8, 9), 1, mode="clip")
        assert (np.ptp(around, axis=2).max(axis=0)[1:-1] > 0.1).all()
        may_be_block = made.tracks["rhythm"] & segments.BLOCK > 0
        blocked = made.p_waves["place"][made.p_waves["blocked"]]
        assert may_be_block[(blocked // FRAME).astype(int)].all()


def test_an_excerpt_of_a_loop_keeps_each_beat_on_its_wave():
    places = np.arange(50, 1200, 100)
    signal = np.exp(-((np.arange(1250)[:, None] - places) ** 2) / 18).sum(axis=1)[None]
    whole = segments.Segment("", signal, segments.new_beats(places, 1), segments.new_tracks(1250))
    part = segments.excerpt(segments.looped(whole), 700 + np.arange(LENGTH) * 1.1, np.array([0]))
    assert len(part.beats) == pytest.approx(LENGTH * 1.1 / 100, abs=1)
    assert (part.signal[0, part.beats["place"].round().astype(int)] > 0.95).all()


def test_every_weight_learns_from_simulated_batches(network):
    rng, objective = np.random.default_rng(0), EcgObjective(network, with_beats=True)
    for _ in range(3):
        batch = random_batch(Sources({}, laying.Simulator([], [])), Noises({}), 12, rng)
        objective(**tensors(batch, "cpu")).backward()
    for name, weights in network.named_parameters():
        assert 0 < weights.grad.abs().sum() < np.inf, name


def test_a_run_of_v_beats_that_ends_a_strip_is_often_repeated_and_alike_in_both_leads():
    torch.manual_seed(0)
    ranks, partner = torch.arange(60).expand(40, -1), torch.arange(40) ^ 1
    order = order_of(ranks < 22, ranks < 8, ranks >= 15, partner)
    assert torch.equal(order, order[partner])
    as_recorded = [*range(-4, 8), *range(48)]
    prolonged = [*range(3, 16), *([16, 17, 18, 19, 20] * 10)[:47]]
    assert set(map(tuple, order.tolist())) == {tuple(as_recorded), tuple(prolonged)}


def test_the_trunk_sees_no_further_than_its_margins(network):
    rng, frame = np.random.default_rng(0), 70
    signal = torch.tensor(rng.normal(size=(1, 100 * FRAME)), dtype=torch.float32)
    changed = signal * 50
    inside = slice((frame - shapes.BEHIND + 1) * FRAME, (frame + shapes.AHEAD) * FRAME)
    changed[:, inside] = signal[:, inside]
    with torch.no_grad():
        ours, theirs = (network.trunk(one, torch.ones(1, 2), 0) for one in (signal, changed))
    for name, one, other in zip(ours._fields, ours, theirs, strict=True):
        own = (values[0].unflatten(0, (100, -1))[frame] for values in (one, other))
        assert torch.allclose(*own, atol=1e-5), name


def test_the_remembered_size_is_a_running_mean_that_silence_leaves_alone():
    rates = torch.tensor([[0.5, 0, 0, 0.25] + [0] * 996])
    memory = remembered(torch.tensor([[2.0, 1]]), torch.ones(1, 1000), rates)
    assert memory[0, [0, 2, 3, -1]].tolist() == [[1, 1], [1, 1], [0.75, 1], [0.75, 1]]


def test_fitted_offsets_undo_a_wrong_bias():
    rng = np.random.default_rng(0)
    labels = rng.choice(3, 3000, p=[0.5, 0.5, 0])
    logits = rng.normal(size=(3000, 3)) + 3 * np.eye(3)[labels] + [0, 1.5, -9]
    assert fitted_offsets(logits, labels, [1, 2]) == pytest.approx([0, -1.5, 0], abs=0.3)


def test_muon_solves_what_gradients_of_unlike_sizes_make_hard():
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(16, 16), torch.randn(256, 16) * torch.logspace(-1.5, 0, 16)
    targets, optimizer = (
        inputs @ torch.randn(16, 16) / 4 + 0.5,
        Muon(layer.parameters(), weight_decay=0),
    )
    for step in range(200):
        optimizer.param_groups[0]["lr"] = 0.05 * (1 - step / 200)
        (loss := (layer(inputs) - targets).square().mean()).backward()
        optimizer.step()
        optimizer.zero_grad()
    assert loss < 1e-4

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support import FIXTURES

from protoserve.kinds.beat import BeatSpec
from protoserve.kinds.pair import PairSpec
from protoserve.kinds.series import SeriesSpec
from protoserve.kinds.text import TextSpec
from protoserve_training.models import sesm
from protoserve_training.objective import class_weights
from protoserve_training.opening import load_run
from protoserve_training.recipe import Sesm

SPECS = {
    "beat": BeatSpec(),
    "series": SeriesSpec(max_length=264, element_length=22, mean=[0], std=[1]),
    "text": TextSpec(max_length=12, pad_id=0, neutral_id=1),
    "pair": PairSpec(max_length=12, pad_id=0, neutral_id=1),
}


def build(kind="text", encoder="pool"):
    torch.manual_seed(0)
    return sesm.Sesm(
        Sesm(family="sesm", heads=3, width=8, part_encoder=encoder), SPECS[kind], 2, (50, 8)
    ).eval()


def some(kind):
    elements = torch.randint(50, (4, 12)) if kind in ("text", "pair") else torch.randn(4, 12, 22)
    segments = 1 + (torch.arange(12) > 5).long() * (kind == "pair")
    return elements, None if kind == "beat" else segments.expand(4, -1)


@pytest.mark.parametrize("encoder", ["pool", "cnn", "lstm", "attention"])
@pytest.mark.parametrize("kind", SPECS)
@given(seed=st.integers(0, 10**6))
def test_discarded_elements_cannot_change_a_part(kind, encoder, seed):
    model = build(kind, encoder)
    torch.manual_seed(seed)
    (elements, segments), (others, _) = some(kind), some(kind)
    masks = torch.rand(4, 3, 12) < 0.5
    masks[:, 0, 0] = True

    def part_after_changing(where):
        changed = torch.where(where if elements.ndim == 2 else where[..., None], others, elements)
        return model.part_encoder(model.embedding(changed), masks.float(), segments)[:, 0]

    part = part_after_changing(torch.zeros(4, 12, dtype=torch.bool))
    assert torch.equal(part_after_changing(~masks[:, 0]), part)
    assert not torch.equal(part_after_changing(masks[:, 0]), part)


@given(seed=st.integers(0, 10**6), padding=st.integers(0, 9))
def test_windows_are_whole_and_ignore_the_padding(seed, padding):
    torch.manual_seed(seed)
    windows, margins = sesm.Windows(heads=2, span=5), torch.randn(1, 2, 40 + padding)
    windows.threshold.data.fill_(0.6)
    present = (torch.arange(40 + padding) < 40).float()[None, :, None]
    alone = windows(margins[..., :40], present[:, :40])
    assert torch.allclose(windows(margins, present)[..., :40], alone, atol=1e-5)
    for mask in alone[0] > 0:
        runs = "".join(" x"[kept] for kept in mask.tolist())
        assert all(len(run) >= 5 for run in f"xx{runs}xx".split() if run != "xx")


def test_training_masks_are_hard_not_all_ones_and_carry_a_gradient():
    model = build().train()
    evidence = model(*some("text"))
    assert set(evidence.gates.unique().tolist()) == {0, 1}
    evidence.contributions.sum().backward()
    assert model.selector.offset.grad.abs().sum() > 0


def test_an_empty_part_contributes_nothing():
    model = build()
    model.selector.forward = lambda vectors, _: torch.tensor([-1.0, 1, 1])[:, None].expand(4, 3, 12)
    contributions = model(*some("text")).contributions
    assert contributions[:, 0].abs().sum() == 0
    assert contributions[:, 1].abs().sum() > 0


def test_the_regularisers_are_the_papers_as_means():
    masks = torch.tensor([[[1.0, 1, 0], [1, 1, 0], [0, 1, 0]]])
    assert float(sesm.diversity_loss(masks)) == pytest.approx((2 + 1 + 1) / 3)
    parts = torch.randn(6, 2, 5)
    cosines = torch.cosine_similarity(parts[:, None], parts[None], dim=-1)
    assert float(sesm.stability_loss(parts)) == pytest.approx(float((1 - cosines).mean()), abs=1e-5)
    assert (
        sesm.liveness_loss(torch.full((9, 2, 4), -5.0))
        > sesm.liveness_loss(torch.full((9, 2, 4), 5.0))
        == 0
    )


def test_always_naming_the_commonest_class_is_no_skill():
    labels = torch.tensor([0] * 9 + [1])
    sure = 20 * torch.eye(2)
    assert float(sesm.skill(sure[labels], labels)) == pytest.approx(1)
    assert float(sesm.skill(sure[labels * 0], labels)) == pytest.approx(0, abs=0.01)
    assert float(sesm.skill(sure[1 - labels], labels)) == 0
    assert sesm.skill(sure[labels * 0], labels * 0).isfinite()


def test_class_weights_can_balance_the_classes():
    assert class_weights(torch.tensor([0, 0, 0, 1]).numpy(), 2, 1.0).tolist() == pytest.approx(
        [2 / 3, 2]
    )


@pytest.mark.parametrize("threshold", [0.0, 0.5, 0.999999])
def test_each_head_shares_a_weight_of_one_among_its_edges(threshold):
    model = load_run(FIXTURES / "gaprotonet" / "run")[2]
    model.settings = model.settings.model_copy(update={"threshold": threshold})
    evidence = model.attend(torch.randn(20, 32))
    assert evidence.weights.reshape(20, 2, -1).sum(dim=2).flatten().tolist() == pytest.approx(
        [1] * 40
    )
    assert ((evidence.margins > 0) <= (evidence.gates > 0)).all()
    strongest = evidence.margins == evidence.margins.amax(dim=2, keepdim=True)
    assert ((evidence.gates > 0) <= ((evidence.margins > 0) | strongest)).all()


def test_each_gaprotonet_prototype_is_a_distinct_real_text(gaprotonet):
    prototypes = list(gaprotonet.prototypes.values())
    assert len({prototype.input for prototype in prototypes}) == len(prototypes)
    similarities = gaprotonet.explain(
        [prototype.input for prototype in prototypes]
    ).outputs.similarities
    assert similarities[:, : len(prototypes), 0].diagonal() == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("encoder", ["pool", "cnn", "lstm", "attention"])
def test_no_tensor_is_pinned_to_the_cpu(encoder):
    model = build("pair", encoder).train().to("meta")
    elements, segments = (tensor.to("meta") for tensor in some("pair"))
    evidence = model(elements, segments)
    assert model.penalty(evidence, segments, segments[:, 0]).device.type == "meta"


def test_no_tensor_of_gaprotonet_is_pinned_to_the_cpu():
    model = load_run(FIXTURES / "gaprotonet" / "run")[2].train().to("meta")
    evidence = model.attend(torch.zeros(4, 32, device="meta"))
    assert (
        model.penalty(evidence, None, torch.zeros(4, dtype=torch.long, device="meta")).device.type
        == "meta"
    )


@pytest.mark.parametrize("family", ["sesm", "gaprotonet"])
@pytest.mark.parametrize("precision", [torch.bfloat16, torch.float16])
def test_a_step_under_mixed_precision_gives_finite_gradients(family, precision):
    from protoserve_training.data.examples import Dataset, Examples
    from protoserve_training.loop import tensors
    from protoserve_training.objective import Objective

    run, outcome, model = load_run(FIXTURES.parent / "v2" / family / "run")
    elements, labels = run.cutter()(outcome.samples[:8]), torch.arange(8).numpy() % 2
    examples = Examples(elements, labels, labels, labels)
    dataset = Dataset(examples, examples, run.labels, run.cutter(), "")
    objective = Objective(model, run.recipe, dataset).train()
    batch = tensors(objective.batch(elements, labels), "cpu")
    with torch.autocast("cpu", precision):
        loss = objective(**batch)
    loss.backward()
    assert model.classifier.grad.abs().sum() > 0
    assert all(p.grad.isfinite().all() for p in model.parameters() if p.grad is not None)

"""From a recipe and data to a finished run."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator
from scipy.optimize import minimize_scalar
from torch import Tensor
from torch.nn import functional

from protoserve._core.arrays import Array
from protoserve.bundle.manifest import Catalogue
from protoserve.errors import InputWarning, UsageError
from protoserve_training.data.examples import Dataset, Examples
from protoserve_training.ecg.tuning import TUNING, load_tuning, tuned_recipe
from protoserve_training.evaluation.scores import classification
from protoserve_training.inference import gather, summed
from protoserve_training.kinds import kind_of
from protoserve_training.loop import Batch, console, fit, new_accelerator, shuffled_batches
from protoserve_training.models.embedding import TokenEmbedding
from protoserve_training.models.encoder import TextEncoder, encoder_config
from protoserve_training.models.evidence import Classifier
from protoserve_training.models.gaprotonet import GAProtoNet
from protoserve_training.models.sesm import Sesm
from protoserve_training.objective import Objective
from protoserve_training.prototypes.choice import choose_prototypes, head_statistics, real_sample
from protoserve_training.prototypes.projection import project, seed_prototypes
from protoserve_training.recipe import GAProtoNet as GAProtoNetSettings
from protoserve_training.recipe import Recipe, load_recipe
from protoserve_training.run import RESUME, RUN, Outcome, Run, read_run, save_run, save_stages
from protoserve_training.start import Start, open_start

_SAMPLES = 300
_LEAST_BATCHES, _LEAST_ROWS = 50, 16


def train(
    recipe: str | Path,
    data: str | Path,
    out: str | Path,
    *,
    validation: str | Path | None = None,
    overrides: Mapping[str, Any] | None = None,
    start: str | Path | None = None,
) -> dict[str, Any]:
    """Train into the folder `out`, or resume there, and return the validation figures.

    `recipe` is a built-in name or a TOML file. `overrides` maps dotted keys to values, such as
    `{"training.epochs": 3, "twin": True}`. `start` is an ECG run or bundle to tune.
    """
    settings = load_recipe(recipe, (TUNING if start else {}) | dict(overrides or {}))
    torch.manual_seed(settings.training.seed)
    held_out = None if validation is None else Path(validation)
    if start:
        trained = open_start(start)
        if settings.data.kind != trained.run.recipe.data.kind:
            raise UsageError(f"the recipe {recipe} cannot tune {start}. Use the recipe ecg.")
        settings = tuned_recipe(settings, trained)
        dataset = load_tuning(settings, Path(data), held_out, trained)
        return train_on(settings, dataset, Path(out), trained)
    dataset = kind_of(settings.data.kind).load(settings, Path(data), held_out)
    return train_on(settings, dataset, Path(out))


def _describe(recipe: Recipe, dataset: Dataset) -> Run:
    def counts(examples: Examples) -> dict[str, int]:
        real = np.bincount(
            examples.labels[examples.references != ""], minlength=len(dataset.labels)
        )
        return dict(zip(dataset.labels, real.tolist(), strict=True))

    table, model = dataset.word_table, recipe.model
    return Run(
        recipe=recipe,
        labels=dataset.labels,
        input=dataset.cutter.spec,
        ecg=dataset.stages.settings if dataset.stages else None,
        tokenizer=dataset.cutter.tokenizer,
        word_table=None if table is None else (table.shape[0], table.shape[1]),
        encoder_config=encoder_config(model.encoder)
        if isinstance(model, GAProtoNetSettings)
        else None,
        data={
            "fingerprint": dataset.fingerprint,
            "train": counts(dataset.train),
            "validation": counts(dataset.validation),
            **({"records": dataset.records} if dataset.records else {}),
        },
    )


def _earlier_outcome(out: Path, run: Run) -> Outcome | None:
    """Refuse a folder that holds anything but this very run."""
    if (out / RUN).exists():
        earlier = read_run(out)
        if (earlier.recipe, earlier.data) != (run.recipe, run.data):
            raise UsageError(f"{out} holds a run of another recipe or data. Choose another --out.")
        return earlier.outcome
    if out.is_file() or any(not path.name.startswith(".") for path in out.glob("*")):
        raise UsageError(f"{out} exists and is not a training run. Choose another --out.")
    return None


def _starting_model(run: Run, dataset: Dataset) -> Classifier:
    torch.manual_seed(run.recipe.training.seed)
    model = run.new_model()
    for module in list(model.modules()):
        if isinstance(module, TextEncoder):
            module.load_pretrained()
        if isinstance(module, TokenEmbedding) and dataset.word_table is not None:
            module.table.weight.data.copy_(dataset.word_table)
    if isinstance(model, GAProtoNet):
        seed_prototypes(model, dataset.train, np.random.default_rng(run.recipe.training.seed))
    return model


def _validate(
    model: Classifier, dataset: Dataset, watched: list[str]
) -> tuple[dict[str, Any], Tensor]:
    contributions, weights = gather(model, dataset.validation.elements, "contributions", "weights")
    logits = summed(model, contributions)
    figures = classification(
        dataset.validation.labels, logits.argmax(dim=1).numpy(), dataset.labels
    )
    f1s = [figures["classes"][label]["f1"] or 0 for label in watched]
    figures["score"] = float(np.mean(f1s)) if f1s else figures["macro_f1"]
    if isinstance(model, Sesm):
        figures["head_use"] = (weights > 0).float().mean(dim=0).tolist()
        figures["live_heads"] = sum(use > 0 for use in figures["head_use"])
    return figures, logits


def _temperature(logits: Tensor, labels: Array) -> float:
    def loss(log_temperature: float) -> float:
        cooled = logits / float(np.exp(log_temperature))
        return float(functional.cross_entropy(cooled, torch.from_numpy(labels)))

    # The lower bound keeps a small, perfectly classified validation set from faking certainty.
    return float(np.exp(minimize_scalar(loss, bounds=(-0.5, 2.0), method="bounded").x))


def _catalogue(model: Classifier, dataset: Dataset, recipe: Recipe) -> Catalogue:
    examples, names = dataset.train, dataset.labels
    if isinstance(model, Sesm):
        prototypes, heads = choose_prototypes(model, examples, names, dataset.cutter)
    elif isinstance(model, GAProtoNet):
        power = recipe.training.class_weight_power
        prototypes, contributions, weights = project(model, examples, names, power)
        heads = head_statistics(model, contributions, weights, examples.labels, names)
    else:
        return Catalogue()
    if dead := [head.head for head in heads if not any(head.use.values())]:
        message = f"heads {dead} select nothing. Raise model.liveness, or lower model.heads."
        warnings.warn(message, InputWarning, stacklevel=1)
    return Catalogue(prototypes=prototypes, heads=heads)


def _finish(
    model: Classifier,
    dataset: Dataset,
    recipe: Recipe,
    history: list[dict[str, Any]],
    start: Start | None,
) -> Outcome:
    torch.manual_seed(recipe.training.seed)
    for label, offset in recipe.training.logit_offsets.items():
        model.bias.data[dataset.labels.index(label)] += offset
    if start:
        start.move_prototypes(model)
    catalogue = start.catalogue if start else _catalogue(model, dataset, recipe)
    figures, logits = _validate(model, dataset, recipe.training.watch_labels)
    # Tuning validates on the patients that it trains on, who would make the model too sure.
    figures["temperature"] = 1.0 if start else _temperature(logits, dataset.validation.labels)
    model.fold_temperature(figures["temperature"])
    samples = real_sample(dataset.train, max(_SAMPLES // len(dataset.labels), 1))
    return Outcome(
        history=history,
        validation=figures,
        catalogue=catalogue,
        samples=[samples.elements.source(i) for i in range(len(samples))],
        sample_labels=[dataset.labels[label] for label in samples.labels],
    )


def _fitted(
    run: Run,
    dataset: Dataset,
    accelerator: Accelerator,
    resume: Path,
    taught: Array | None = None,
    start: Start | None = None,
) -> tuple[Classifier, list[dict[str, Any]]]:
    settings, examples = run.recipe.training, dataset.train
    model = start.new_model() if start else _starting_model(run, dataset)
    objective = Objective(model, run.recipe, examples.labels)
    lengths = examples.elements.lengths

    def batch_of(rows: Array, _: np.random.Generator) -> Batch:
        batch = objective.batch(examples.elements.take(rows), examples.labels[rows])
        return batch if taught is None else {**batch, "taught": taught[rows]}

    def validate() -> dict[str, Any]:
        figures = _validate(model, dataset, settings.watch_labels)[0]
        return {
            key: figures[key]
            for key in ("accuracy", "score", "live_heads", "head_use")
            if key in figures
        }

    def plan(rng: np.random.Generator) -> list[Array]:
        # A small data set would otherwise get too few steps to learn from.
        size = min(settings.batch_size, max(len(lengths) // _LEAST_BATCHES, _LEAST_ROWS))
        return shuffled_batches(lengths, size, rng)

    return model, fit(objective, plan, batch_of, validate, settings, accelerator, resume)


def _teach(run: Run, dataset: Dataset, accelerator: Accelerator, out: Path) -> Array | None:
    """The mean answer of several twins on the training examples."""
    recipe, answers = run.recipe, []
    for teacher in range(0 if recipe.twin else recipe.training.teachers):
        seed = 1000 * (recipe.training.seed + 1) + teacher
        twin = recipe.model_copy(
            update={"twin": True, "training": recipe.training.model_copy(update={"seed": seed})}
        )
        model, _ = _fitted(
            run.model_copy(update={"recipe": twin}),
            dataset,
            accelerator,
            out / f"teacher-{teacher}.{RESUME}",
        )
        (contributions,) = gather(model, dataset.train.elements, "contributions")
        answers.append(summed(model, contributions).softmax(dim=1))
    return torch.stack(answers).mean(dim=0).numpy() if answers else None


def train_on(
    recipe: Recipe, dataset: Dataset, out: Path, start: Start | None = None
) -> dict[str, Any]:
    for key in ("watch_labels", "logit_offsets"):
        if unknown := set(getattr(recipe.training, key)) - set(dataset.labels):
            raise UsageError(f"training.{key}: the data has no label {min(unknown)!r}.")
    accelerator = new_accelerator()
    run = _describe(recipe, dataset)
    if finished := _earlier_outcome(out, run):
        console.print(f"{out} is already trained.")
        return finished.validation
    accelerator.wait_for_everyone()
    if accelerator.is_main_process:
        save_run(out, run)
        save_stages(out, dataset.stages.files if dataset.stages else {})
    taught = start.taught(dataset.train) if start else _teach(run, dataset, accelerator, out)
    model, history = _fitted(run, dataset, accelerator, out / RESUME, taught, start)
    outcome = _finish(model, dataset, recipe, history, start)
    if accelerator.is_main_process:
        save_run(out, run.model_copy(update={"outcome": outcome}), model.cpu())
        for checkpoint in out.glob(f"*{RESUME}"):
            checkpoint.unlink()
    accelerator.wait_for_everyone()
    return outcome.validation

"""From a recipe and data to a finished run."""

import warnings
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch
from accelerate import Accelerator

from protoserve._core.arrays import Array
from protoserve.bundle.manifest import Catalogue
from protoserve.errors import InputWarning, UsageError
from protoserve.kinds import spec_of
from protoserve.tables.files import Data
from protoserve_training.data.examples import Dataset, Examples
from protoserve_training.data.labelled import load_continued
from protoserve_training.data.masking import described
from protoserve_training.data.windows import fitted_to_recordings
from protoserve_training.ecg.tuning import TUNING, load_tuning, tuned_recipe
from protoserve_training.evaluation.scrutiny import plain_baseline, shortcomings
from protoserve_training.finishing import finish, validate
from protoserve_training.inference import gather, summed
from protoserve_training.kinds import kind_of
from protoserve_training.loop import Batch, batches_of, console, fit, new_accelerator
from protoserve_training.models.embedding import TokenEmbedding
from protoserve_training.models.encoder import TextEncoder, encoder_config
from protoserve_training.models.evidence import Classifier
from protoserve_training.models.gaprotonet import GAProtoNet
from protoserve_training.models.phrases import Phrases
from protoserve_training.models.stretches import Stretches
from protoserve_training.models.words import Words
from protoserve_training.objective import Objective
from protoserve_training.phrases.leaning import learn_leaning
from protoserve_training.phrases.table import choose_phrases
from protoserve_training.prototypes.projection import seed_prototypes
from protoserve_training.recipe import Encoder, Recipe, Training, load_recipe
from protoserve_training.recipe import Stretches as StretchesSettings
from protoserve_training.run import RESUME, RUN, Outcome, Run, read_run, save_run, save_stages
from protoserve_training.start import Start, open_start
from protoserve_training.stretches.learning import learn_stretches
from protoserve_training.trackers import known_trackers, log, tracking
from protoserve_training.words.table import choose_words
from protoserve_training.words.tuning import learn_words

_FEWEST_TO_CHOOSE_BY = 50  # validation rows


def train(
    recipe: str | Path,
    data: Data,
    out: str | Path,
    *,
    validation: Data = None,
    overrides: Mapping[str, Any] | None = None,
    start: str | Path | None = None,
    log_with: Sequence[str] | str = (),
) -> dict[str, Any]:
    """Train into the folder `out`, or resume there, and return the validation figures.

    `recipe` is a built-in name or a TOML file. `overrides` maps dotted keys to values, such as
    `{"training.epochs": 3, "twin": True}`. `start` is a run or a bundle to go on from.
    `data` is a path, a data frame, or a tuple of inputs, labels and optionally groups.
    `log_with` names trackers of Accelerate, such as "tensorboard" or "mlflow".
    """
    settings, changes = load_recipe(recipe, overrides), dict(overrides or {})
    torch.manual_seed(settings.training.seed)
    trackers = known_trackers([log_with] if isinstance(log_with, str) else log_with)
    data, held_out = (
        Path(one) if isinstance(one, str | PathLike) else one for one in (data, validation)
    )
    if spec_of(settings.data.kind).cells is None and not isinstance(data, Path):
        raise UsageError(f"the recipe {recipe} trains on recordings. Give their folder.")
    if not start:
        if settings.data.window_s and isinstance(data, Path):
            settings = fitted_to_recordings(settings, data)
        dataset = kind_of(settings.data.kind).load(settings, data, held_out)
        return train_on(settings, dataset, Path(out), trackers=trackers)
    trained = open_start(start)
    before = trained.run.recipe
    if isinstance(before.model, StretchesSettings):
        raise UsageError(f"{start} is quick to train again. Give all the rows, without --from.")
    same_family = (settings.data.kind, settings.model.family) == (
        before.data.kind,
        before.model.family,
    )
    if not same_family and settings.name != before.name:
        raise UsageError(f"the recipe {recipe} cannot tune {start}. Use the recipe {before.name}.")
    if trained.run.ecg:
        settings = tuned_recipe(load_recipe(recipe, TUNING | changes), trained)
        dataset = load_tuning(settings, data, held_out, trained)
    else:
        settings = load_recipe(
            recipe, {"model": before.model.model_dump(), "data.kind": before.data.kind} | changes
        )
        settings = settings.model_copy(update={"twin": before.twin})
        dataset = load_continued(settings, data, held_out, trained.earlier())
    return train_on(settings, dataset, Path(out), trained, trackers)


def _describe(recipe: Recipe, dataset: Dataset, start: Start | None) -> Run:
    def counts(examples: Examples) -> dict[str, int]:
        own = examples.take(np.flatnonzero(examples.references != ""))
        real = np.bincount(own.labels, minlength=len(dataset.labels))
        if dataset.tagged and own.targets is not None:
            real = (own.targets > 0.5).sum(axis=0)
        return dict(zip(dataset.labels, real.tolist(), strict=True))

    table, model = dataset.word_table, recipe.model
    shape = None if table is None else (table.shape[0], table.shape[1])
    config = encoder_config(model.encoder) if isinstance(model, Encoder) and not start else None
    return Run(
        recipe=recipe,
        labels=dataset.labels,
        input=dataset.cutter.spec,
        columns=list(dataset.columns),
        tagged=dataset.tagged,
        ecg=dataset.stages.settings if dataset.stages else None,
        tokenizer=dataset.cutter.tokenizer,
        word_table=start.run.word_table if start else shape,
        encoder_config=start.run.encoder_config if start else config,
        data={
            "fingerprint": dataset.fingerprint,
            "train": counts(dataset.train),
            "validation": counts(dataset.validation),
            **({"records": dataset.records} if dataset.records else {}),
            **({"masked": dataset.masked} if dataset.masked else {}),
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


def _starting_model(
    run: Run, dataset: Dataset, start: Start | None, device: torch.device
) -> Classifier:
    torch.manual_seed(run.recipe.training.seed)
    if start and start.run.ecg:
        return start.new_model()
    model = run.new_model()
    if start:
        start.copy_into(model)
    for module in [] if start else list(model.modules()):
        if isinstance(module, TextEncoder):
            module.load_pretrained()
        if isinstance(module, TokenEmbedding) and dataset.word_table is not None:
            module.table.weight.data.copy_(dataset.word_table)
    if isinstance(model, GAProtoNet):
        seed_prototypes(
            model.to(device), dataset.train, np.random.default_rng(run.recipe.training.seed)
        )
    return model


def _epoch_settings(run: Run, dataset: Dataset) -> Training:
    """A handful of validation rows would choose an epoch, and stop training, by chance."""
    settings = run.recipe.training
    if len(dataset.validation) >= _FEWEST_TO_CHOOSE_BY:
        return settings
    return settings.model_copy(update={"keep": "last", "patience": settings.epochs})


def _fitted(
    run: Run,
    dataset: Dataset,
    accelerator: Accelerator,
    resume: Path,
    taught: Array | None = None,
    start: Start | None = None,
) -> tuple[Classifier, list[dict[str, Any]]]:
    settings, examples = _epoch_settings(run, dataset), dataset.train
    taught = examples.targets if taught is None else taught
    model = _starting_model(run, dataset, start, accelerator.device)
    objective = Objective(model, run.recipe, dataset)
    plan = batches_of(examples.elements.lengths, settings.batch_size)

    def batch_of(rows: Array, _: np.random.Generator) -> Batch:
        batch = objective.batch(examples.elements.take(rows), examples.labels[rows])
        return batch if taught is None else {**batch, "taught": taught[rows]}

    def progress() -> dict[str, Any]:
        figures = validate(model, dataset, settings.watch_labels)[0]
        return {
            key: figures[key]
            for key in ("accuracy", "score", "live_heads", "head_use")
            if key in figures
        }

    return model, fit(objective, plan, batch_of, progress, settings, accelerator, resume)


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


def _trained(
    run: Run, dataset: Dataset, accelerator: Accelerator, out: Path, start: Start | None
) -> tuple[Classifier, Outcome]:
    model: Classifier
    resume, settings = out / RESUME, _epoch_settings(run, dataset)
    if start and start.run.ecg:
        taught = start.taught(dataset.train)
        model, history = _fitted(run, dataset, accelerator, resume, taught, start)
        start.move_prototypes(model)
        # It validates on the patients that it trains on, who would make the model too sure.
        outcome = finish(model, dataset, run, history, start.catalogue, calibrate=False)
        return model, outcome.model_copy(update={"unfamiliar_below": start.unfamiliar_below})
    if isinstance(run.recipe.model, StretchesSettings):
        model = Stretches(len(dataset.labels))
        return model, learn_stretches(model, dataset, run.recipe, accelerator.device)
    if dataset.train.elements.apart():
        model = _starting_model(run, dataset, start, accelerator.device)
        if isinstance(model, Words):
            history = learn_words(model, dataset, settings, accelerator, resume)
            prototypes = choose_words(model, dataset, settings.seed)
        else:
            assert isinstance(model, Phrases)
            encoded, history = learn_leaning(model, dataset, settings, accelerator, resume)
            prototypes = choose_phrases(
                model, dataset.train, encoded, dataset.labels, dataset.hidden
            )
        return model, finish(model, dataset, run, history, Catalogue(prototypes=prototypes))
    teachers = None if start else _teach(run, dataset, accelerator, out)
    model, history = _fitted(run, dataset, accelerator, resume, teachers, start)
    return model, finish(model, dataset, run, history)


def train_on(
    recipe: Recipe,
    dataset: Dataset,
    out: Path,
    start: Start | None = None,
    trackers: Sequence[str] = (),
) -> dict[str, Any]:
    for key in ("watch_labels", "logit_offsets"):
        if unknown := set(getattr(recipe.training, key)) - set(dataset.labels):
            raise UsageError(f"training.{key}: the data has no label {min(unknown)!r}.")
    accelerator = new_accelerator(trackers, out / "logs")
    run = _describe(recipe, dataset, start)
    if finished := _earlier_outcome(out, run):
        console.print(f"{out} is already trained.")
        return finished.validation
    accelerator.wait_for_everyone()
    if accelerator.is_main_process:
        if dataset.masked:
            console.print(f"Masked {described(dataset.masked)}.")
        save_run(out, run)
        save_stages(out, dataset.stages.files if dataset.stages else {})
    with tracking(accelerator, recipe):
        model, outcome = _trained(run, dataset, accelerator, out, start)
        if "baseline" not in outcome.validation:
            outcome.validation["baseline"] = plain_baseline(dataset)
        log(accelerator, "final", outcome.validation, len(outcome.history))
    if accelerator.is_main_process:
        save_run(out, run.model_copy(update={"outcome": outcome}), model.cpu())
        for checkpoint in out.glob(f"*{RESUME}"):
            checkpoint.unlink()
        for fault in shortcomings(outcome.validation):
            warnings.warn(fault, InputWarning, stacklevel=1)
    accelerator.wait_for_everyone()
    return outcome.validation

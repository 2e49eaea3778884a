"""From a recipe and data to a finished run."""

import warnings
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import torch

from protoserve.errors import InputWarning, UsageError
from protoserve.kinds import spec_of
from protoserve.kinds.text import TextSpec
from protoserve.tables.files import Data
from protoserve_training.data.examples import Dataset, Examples
from protoserve_training.data.labelled import Earlier, load_continued
from protoserve_training.data.masking import described
from protoserve_training.data.windows import fitted_to_recordings
from protoserve_training.ecg.tuning import TUNING, load_tuning, tuned_recipe
from protoserve_training.evaluation.scrutiny import plain_baseline, shortcomings
from protoserve_training.families import family_of
from protoserve_training.fitting import Job, tune_beat_model
from protoserve_training.kinds import kind_of
from protoserve_training.loop import console, new_accelerator
from protoserve_training.models.encoder import encoder_config
from protoserve_training.opening import open_start
from protoserve_training.recipe import Encoder, Recipe, load_recipe
from protoserve_training.run import RESUME, RUN, Outcome, Run, read_run, save_run, save_stages
from protoserve_training.start import Start
from protoserve_training.trackers import known_trackers, log, tracking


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
    if not family_of(before).goes_on:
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
        dataset = load_continued(settings, data, held_out, _earlier(trained, settings.data.ignore))
    return train_on(settings, dataset, Path(out), trained, trackers)


def _earlier(start: Start, ignore: list[str]) -> Earlier:
    run, prototypes, family = start.run, start.catalogue.prototypes, family_of(start.run.recipe)
    if isinstance(run.input, TextSpec):
        run = run.model_copy(update={"input": run.input.ignoring(ignore)})
    return Earlier(
        run.cutter(),
        run.labels,
        prototypes,
        start.digest,
        run.tagged,
        [one.input for one in prototypes if run.format_version >= 4],
        run.columns,
        family.takes_new_classes,
        family.rehearsed,
    )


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
        fit = tune_beat_model if start and start.run.ecg else family_of(recipe).fit
        job = Job(run, dataset, accelerator, out / RESUME, start)
        model, outcome = fit(job)
        if "baseline" not in outcome.validation:
            outcome.validation["baseline"] = plain_baseline(dataset, encoder=job.baseline_encoder)
        log(accelerator, "final", outcome.validation, len(outcome.history))
    if accelerator.is_main_process:
        save_run(
            out, run.model_copy(update={"outcome": outcome, "linear": model.is_linear}), model.cpu()
        )
        for checkpoint in out.glob(f"*{RESUME}"):
            checkpoint.unlink()
        for fault in shortcomings(outcome.validation):
            warnings.warn(fault, InputWarning, stacklevel=1)
    accelerator.wait_for_everyone()
    return outcome.validation

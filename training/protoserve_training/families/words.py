"""Each word of a text, read in its context, is evidence that leads back to training words.

With few rows the head is linear, on the frozen encoder. With many, the encoder is tuned and words
vote through their nearest prototypes. In between both are trained, and the better is kept.
"""

import numpy as np
import torch

from protoserve.bundle.manifest import Catalogue, Prototype
from protoserve.kinds.text import open_tokenizer
from protoserve.kinds.words import WordsSpec
from protoserve_training import recipe
from protoserve_training.families import Family
from protoserve_training.finishing import finish_voting, scores
from protoserve_training.fitting import Job, starting_model
from protoserve_training.loop import console
from protoserve_training.models.evidence import Classifier
from protoserve_training.models.linear_words import LinearWords
from protoserve_training.models.words import Words
from protoserve_training.run import Outcome, Run
from protoserve_training.words.function_words import token_weights
from protoserve_training.words.linear import learn_head
from protoserve_training.words.table import choose_words
from protoserve_training.words.tuning import learn_words

_MOST_REHEARSED = 2000  # prototypes, when training goes on
# Up to so many rows, in all or for each class, a validation split could not tell the two apart.
_FEW_ROWS, _FEW_A_CLASS = 300, 16
_LEAST_WORDS_A_ROW = 4  # that the linear head's table must have room for


def _settings(run: Run) -> recipe.Words:
    assert isinstance(run.recipe.model, recipe.Words)
    return run.recipe.model


def _voting_model(run: Run) -> Words:
    assert run.encoder_config is not None
    return Words(_settings(run), len(run.labels), run.encoder_config, run.prototype_count)


def _linear_model(run: Run) -> LinearWords:
    assert run.encoder_config is not None and isinstance(run.input, WordsSpec)
    sizes = len(run.labels), run.encoder_config, run.prototype_count
    return LinearWords(_settings(run), run.input, *sizes, run.tagged)


def new_model(run: Run) -> Classifier:
    return _linear_model(run) if run.linear else _voting_model(run)


def _discount_function_words(model: Words | LinearWords, job: Job) -> None:
    if job.start is None:  # a model that goes on keeps those that it was trained with
        tokenizer, count = open_tokenizer(job.run.tokenizer, 8), len(model.token_weights)
        weights = token_weights(tokenizer, count, are_final=model.is_linear)
        model.token_weights.copy_(torch.from_numpy(weights))


def _fit_voting(job: Job) -> tuple[Classifier, Outcome]:
    model, dataset, settings = starting_model(job, _voting_model), job.dataset, job.epoch_settings
    _discount_function_words(model, job)
    history = learn_words(model, dataset, settings, job.accelerator, job.resume)
    prototypes = choose_words(model, dataset, settings.seed)
    return model, finish_voting(model, dataset, job.run, history, Catalogue(prototypes=prototypes))


def _heads_to_try(job: Job) -> set[str]:
    settings, dataset = _settings(job.run), job.dataset
    if settings.head != "auto":
        return {settings.head}
    rows = len(dataset.train) + len(dataset.validation) * dataset.split_off
    was_voting = job.start is not None and not job.start.run.linear
    if was_voting or rows * _LEAST_WORDS_A_ROW > settings.prototypes:
        return {"voting"}
    is_few = rows <= max(_FEW_ROWS, _FEW_A_CLASS * len(dataset.labels))
    return {"linear"} if is_few else {"linear", "voting"}


def _say(job: Job, message: str) -> None:
    if job.accelerator.is_main_process:
        console.print(message)


def fit(job: Job) -> tuple[Classifier, Outcome]:
    heads = _heads_to_try(job)
    if "linear" not in heads:
        return _fit_voting(job)
    _say(job, "Fitting a linear head to the frozen encoder.")
    linear = starting_model(job, _linear_model).to(job.accelerator.device).eval()
    _discount_function_words(linear, job)
    outcome, logits = learn_head(linear, job.dataset, job.run.recipe.training, job.baseline_encoder)
    linear_f1 = scores(logits, job.dataset, outcome.thresholds)["macro_f1"]
    if "voting" not in heads or linear_f1 == 1:
        return linear, outcome
    voting, theirs = _fit_voting(job)
    voting_f1 = theirs.validation["macro_f1"]
    _say(
        job,
        f"Macro F1 on the validation rows: linear head {linear_f1:.3f}, voting head "
        f"{voting_f1:.3f}. Keeping the {'voting' if voting_f1 > linear_f1 else 'linear'} one.",
    )
    return (voting, theirs) if voting_f1 > linear_f1 else (linear, outcome)


def _most_used(prototypes: list[Prototype]) -> list[Prototype]:
    """One for each excerpt, since many prototypes lie in the same."""
    labelled = (one for one in prototypes if one.label)
    by_use = sorted(labelled, key=lambda one: np.inf if one.uses is None else one.uses)
    return list({one.input: one for one in by_use[-_MOST_REHEARSED:]}.values())


FAMILY = Family(
    "words",
    "A word model",
    2,
    new_model,
    fit,
    takes_new_classes=True,
    rehearsed=_most_used,
    maps_inputs=False,
)

"""A recipe as a scikit-learn estimator."""

import shutil
import tempfile
import weakref
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from protoserve._core.arrays import Array, softmax
from protoserve.errors import InputError, UsageError
from protoserve.kinds import spec_of
from protoserve.model import Model, load
from protoserve.results import Results
from protoserve.tables.files import Rows, Trained, inputs_of
from protoserve.tables.labels import label_of
from protoserve_export.exporting import export
from protoserve_training.inference import answers
from protoserve_training.opening import load_run
from protoserve_training.recipe import load_recipe
from protoserve_training.training import train


class _Fitted:
    """A finished run. It pickles as its files, which hold no pickle themselves."""

    def __init__(self, files: dict[str, bytes]) -> None:
        self._files = files
        with tempfile.TemporaryDirectory() as folder:
            self.run, _, self.network = load_run(self._written(Path(folder)))
        self.cut = self.run.cutter()

    def __reduce__(self) -> tuple[Any, ...]:
        return _Fitted, (self._files,)

    def _written(self, folder: Path) -> Path:
        for name, content in self._files.items():
            (folder / name).write_bytes(content)
        return folder

    def export(self, out: str | Path, **options: Any) -> dict[str, float]:
        with tempfile.TemporaryDirectory() as folder:
            return dict(export(self._written(Path(folder)), out, **options))

    @cached_property
    def model(self) -> Model:
        folder = Path(tempfile.mkdtemp())
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        self.export(folder / "bundle")
        return load(folder / "bundle")


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn estimator. `recipe` and `overrides` are as for `train`.

    A search names a setting as `training__epochs`. `X` holds texts, pairs or series: a list, an
    array, a column or a data frame.
    """

    def __init__(
        self, recipe: str | Path = "text", overrides: Mapping[str, Any] | None = None
    ) -> None:
        self.recipe, self.overrides = recipe, overrides

    def set_params(self, **params: Any) -> Self:
        settings = {
            key.replace("__", "."): params.pop(key)
            for key in list(params)
            if "__" in key or "." in key
        }
        super().set_params(**params)
        if settings:
            self.overrides = {**(self.overrides or {}), **settings}
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        with suppress(UsageError, AttributeError):  # `fit` says what is wrong with the settings
            kind = load_recipe(self.recipe, self.overrides).data.kind
            tags.input_tags.allow_nan = spec_of(kind).takes_gaps
        return tags

    def _inputs(self, X: Any, reset: bool) -> list[Any]:
        data = (load_recipe(self.recipe, self.overrides) if reset else self._fitted.run.recipe).data
        if (cells := spec_of(data.kind).cells) is None:
            raise UsageError(f"the recipe {self.recipe} trains on recordings. Use `train`.")
        nested = isinstance(X, list) or (getattr(X, "ndim", 2) == 1 and X.dtype == object)
        ragged = nested and len({np.shape(one) for one in X}) > 1
        if cells.texts or ragged or data.columns.text or (nested and not isinstance(X, list)):
            return inputs_of(X, cells, Trained(columns=data.columns))
        finite = "allow-nan" if spec_of(data.kind).takes_gaps else True
        return list(
            validate_data(
                self, X, reset=reset, allow_nd=True, dtype=np.float64, ensure_all_finite=finite
            )
        )

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Train. Rows of one of the `groups` stay on one side of the validation split."""
        inputs = self._inputs(X, reset=True)
        if y is None:
            raise UsageError("this classifier requires y to be passed, but the target y is None.")
        y = column_or_1d(y, warn=True)
        check_consistent_length(inputs, y, groups)
        check_classification_targets(y)
        self.classes_, numbers = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise InputError("y holds only one class, and a classifier needs two. Add rows.")
        names = [str(int(c) if isinstance(c, float) else c) for c in self.classes_.tolist()]
        places = [f"row {i + 1}" for i in range(len(inputs))]
        groups = [] if groups is None else list(map(label_of, groups))
        rows = Rows("X", inputs, [names[i] for i in numbers], [], places, groups)
        with tempfile.TemporaryDirectory() as folder:
            self.validation_ = train(self.recipe, rows, folder, overrides=self.overrides)
            self._fitted = _Fitted({p.name: p.read_bytes() for p in Path(folder).glob("*.*")})
        self._order = [self._fitted.run.labels.index(name) for name in names]
        return self

    def predict_proba(self, X: Any) -> Array:
        """(row, class), in the order of `classes_`."""
        check_is_fitted(self)
        outputs = answers(self._fitted.network, self._fitted.cut(self._inputs(X, reset=False)))
        return softmax(outputs.logits.astype(np.float64))[:, self._order]

    def predict(self, X: Any) -> Array:
        """Each row's label."""
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def explain(self, X: Any, *, top: int | None = None) -> Results:
        """Classify and explain with the exported model, which the first call builds."""
        check_is_fitted(self)
        return self._fitted.model.explain(self._inputs(X, reset=False), top=top).indexed_as(X)

    def export(self, out: str | Path, **options: Any) -> dict[str, float]:
        """Write a bundle, with the options of `protoserve_export.export`."""
        check_is_fitted(self)
        return self._fitted.export(out, **options)

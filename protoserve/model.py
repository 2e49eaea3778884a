"""A bundle, running on a device."""

from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from protoserve._arrays import Array
from protoserve.bundle import open_bundle
from protoserve.device import Session, core_count
from protoserve.errors import UsageError
from protoserve.evidence import Outputs
from protoserve.inputs.cutter import Cutter
from protoserve.inputs.elements import Elements, batches_by_length
from protoserve.manifest import Manifest, Prototype
from protoserve.results import Results

_LARGE_GRAPH_BYTES = 8 << 20
# Elements to a call. On a CPU the batch should fit the cache; a GPU wants all that it can get.
_CPU_BUDGET, _LARGE_CPU_BUDGET, _GPU_FACTOR = 3072, 512, 64


def as_list(inputs: Iterable[Any]) -> list[Any]:
    if isinstance(inputs, str | bytes | Mapping):
        raise UsageError("explain takes a list of inputs. For one, write explain([input])[0].")
    return list(inputs)


class Model:
    """Made by `load`. Threads may share one."""

    def __init__(
        self, source: str | Path, device: str = "auto", threads: int | None = None
    ) -> None:
        self._bundle, graph = open_bundle(source)
        self._cut = Cutter(self.manifest.input, self._bundle.tokenizer)
        large, threads = len(graph) > _LARGE_GRAPH_BYTES, threads or core_count()
        # A small graph's operators are too short to share out, so each thread takes whole batches.
        self._session = Session(graph, device, threads if large else 1)
        self._cores, on_cpu = threads, self.device == "cpu"
        self._threads = threads if on_cpu and not large else 1
        self._budget = (_LARGE_CPU_BUDGET if large else _CPU_BUDGET) * (
            1 if on_cpu else _GPU_FACTOR
        )
        self._names = [name for name in Outputs._fields if name in self._session.outputs]
        example = self._cut([self.manifest.example])
        self._bias = self._session.run(["bias"], example.feed())[0]  # it warms the session, too
        self._nothing = self._run(example).take(slice(0, 0))

    @property
    def manifest(self) -> Manifest:
        return self._bundle.manifest

    @property
    def labels(self) -> list[str]:
        return list(self.manifest.labels)

    @property
    def version(self) -> str:
        """A digest of the whole bundle."""
        return self._bundle.manifest.version

    @property
    def device(self) -> str:
        """Where the graph really runs: "cpu" or "cuda:N"."""
        return self._session.device

    @property
    def prototypes(self) -> Mapping[str, Prototype]:
        return self._bundle.prototypes

    def explain(self, inputs: Iterable[Any], *, top: int | None = None) -> Results:
        """Classify and explain a list of inputs. `top` keeps that many pieces of evidence a row."""
        return self._explain(self._cut(as_list(inputs))).top(top)

    def to_html(self) -> str:
        """The model page: every head with its prototypes, and their map."""
        from protoserve.report.pages import model_page

        return model_page(self._bundle)

    def to_svg(self) -> str:
        from protoserve.report.svg import model_svg

        return model_svg(self._bundle)

    def _repr_svg_(self) -> str:
        return self.to_svg()

    def __repr__(self) -> str:
        return (
            f"<Model {self.manifest.name} {self.version}, {self.manifest.family}, on {self.device}>"
        )

    def _explain(self, elements: Elements) -> Results:
        outputs = self._run(elements) if len(elements) else self._nothing
        return Results(self._bundle, self._bias, elements, outputs)

    def _call(self, feed: dict[str, Array]) -> Outputs:
        return Outputs(**dict(zip(self._names, self._session.run(self._names, feed), strict=True)))

    def _run(self, elements: Elements) -> Outputs:
        lengths = elements.lengths
        longest = int(lengths.max())
        size = max(self._budget // longest, 1)
        if len(lengths) <= size:
            return self._call(elements.feed())
        even = lengths.min() == longest
        batches: list[Array] | list[slice] = (
            [slice(start, start + size) for start in range(0, len(lengths), size)]
            if even
            else batches_by_length(lengths, self._budget)
        )

        def run(rows: Array | slice) -> Outputs:
            outputs = self._call(elements.take(rows).feed())
            return outputs if even else outputs.widened(longest)

        if self._threads == 1:
            pieces = list(map(run, batches))
        else:
            with ThreadPoolExecutor(self._threads) as pool:
                pieces = list(pool.map(run, batches))
        joined = Outputs.join(pieces)
        return joined if even else joined.take(np.argsort(np.argsort(lengths, kind="stable")))


def load(bundle: str | Path = "ecg", *, device: str = "auto", threads: int | None = None) -> Model:
    """Open a bundle's folder, or "ecg" for the shipped model.

    `device` is "auto", "cpu", "cuda" or "cuda:N". Without a working GPU, "cuda" is an error.
    """
    return Model(bundle, device, threads)

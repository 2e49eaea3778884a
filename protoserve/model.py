"""A bundle, running on a device."""

import shutil
import tempfile
import warnings
import weakref
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from protoserve._core.arrays import Array
from protoserve._core.device import Session, core_count
from protoserve.bundle import Bundle, open_bundle
from protoserve.bundle.hub import HUB
from protoserve.bundle.manifest import Manifest, Prototype
from protoserve.bundle.opening import GRAPH, bundle_files, write_files
from protoserve.errors import InputWarning, UsageError, beyond_slim
from protoserve.flips import flips_of
from protoserve.kinds import Cutter, Elements, batches_by_length
from protoserve.pictures.svg import model_svg
from protoserve.results import Results
from protoserve.results.gathering import gathered
from protoserve.results.outputs import Outputs

_SLOPES = {"slopes": np.zeros((1, 2, 2048), np.float32)}  # to try the detector on
_SAMPLES_FACTOR = 4
_LARGE_GRAPH_BYTES = 8 << 20
# Elements to a call. On a CPU the batch should fit the cache; a GPU wants all that it can get.
_CPU_BUDGET, _LARGE_CPU_BUDGET, _GPU_FACTOR = 3072, 512, 64
_MATCHING_BYTES, _BYTES_A_MATCH = 256 << 20, 16  # in a call; for one prototype at one sample
INT8_IS_FOR_CPUS = (
    "an int8 bundle's products run on the CPU even beside a GPU, with a copy each way. For a GPU, "
    "export its run with --precision fp16."
)


def batch_budget(on_cpu: bool, large: bool, matched: int) -> int:
    """Elements to a call. `matched` counts the prototypes that are matched at every sample."""
    budget = (_LARGE_CPU_BUDGET if large else _CPU_BUDGET) * (1 if on_cpu else _GPU_FACTOR)
    if not matched:
        return budget
    return min(budget * _SAMPLES_FACTOR, _MATCHING_BYTES // (matched * _BYTES_A_MATCH))


class Network:
    """One explaining graph on one device."""

    def __init__(self, bundle: Bundle, graph: bytes, device: str, threads: int) -> None:
        self.bundle, self.cut = bundle, Cutter(bundle.manifest.input, bundle.tokenizer)
        example = self.cut([bundle.manifest.example])
        example = apart.each if (apart := example.apart()) else example
        trial = bundle.graph_inputs(example.feed())
        if bundle.manifest.precision == "int8" and device.startswith("auto"):
            device = "cpu"  # CUDA lacks its kernels, and every layer would cross to the CPU
        elif bundle.manifest.precision == "int8" and device.startswith("cuda"):
            warnings.warn(INT8_IS_FOR_CPUS, InputWarning, stacklevel=1)
        large = len(graph) > _LARGE_GRAPH_BYTES
        # A small graph's operators are too short to share out, so each thread takes whole batches.
        self.session = Session(graph, device, threads if large else 1, trial)
        on_cpu = self.session.device == "cpu"
        self._threads = threads if on_cpu and not large else 1
        matched = len(bundle.catalogue.prototypes) if "places" in self.session.outputs else 0
        self.budget = batch_budget(on_cpu, large, matched)
        self._names = [name for name in Outputs._fields if name in self.session.outputs]
        # This warms the session, too.
        self._bias = self.session.run(["bias"], trial)[0]
        self._nothing = self.run(example).take(slice(0, 0))

    def explain(
        self, elements: Elements, against: int | None = None, flip: bool = False
    ) -> Results:
        """`against` is a class's number. The manifest's `question` checks both."""
        views, apart = elements.views(), elements.apart()
        if views and len(views.each) > 1:
            outputs = Outputs.added(list(map(self.run, views.each)), views.shares, self._bias)
        else:
            outputs = self.run(apart.each if apart else elements, None if apart else against)
            outputs = gathered(outputs, apart, self._bias) if apart else outputs
        results = Results(self.bundle, self._bias, elements, outputs.opposed(against))
        if not flip:
            return results
        return replace(results, flips=flips_of(results, lambda many: self.explain(self.cut(many))))

    def call(self, feed: dict[str, Array]) -> Outputs:
        found = self.session.run(self._names, self.bundle.graph_inputs(feed))
        return Outputs(**dict(zip(self._names, found, strict=True)))

    def _call(self, elements: Elements, against: int | None) -> Outputs:
        """A slot for each prototype is gathered at once, or many rows would fill the memory."""
        return gathered(self.call(elements.feed()).opposed(against), None, self._bias)

    def run(self, elements: Elements, against: int | None = None) -> Outputs:
        """The outputs for the graph's own rows, in batches."""
        if not len(elements):
            return self._nothing
        lengths = elements.lengths
        longest = int(lengths.max())
        size = max(self.budget // longest, 1)
        if len(lengths) <= size:
            return self._call(elements, against)
        even = lengths.min() == longest
        batches: list[Array] | list[slice] = (
            [slice(start, start + size) for start in range(0, len(lengths), size)]
            if even
            else batches_by_length(lengths, self.budget)
        )

        def run_batch(rows: Array | slice) -> Outputs:
            outputs = self._call(elements.take(rows), against)
            return outputs if even else outputs.fitted(longest)

        if self._threads == 1:
            pieces = list(map(run_batch, batches))
        else:
            with ThreadPoolExecutor(self._threads) as pool:
                pieces = list(pool.map(run_batch, batches))
        joined = Outputs.join(pieces)
        return joined if even else joined.take(np.argsort(np.argsort(lengths, kind="stable")))


class Model:
    """Made by `load`. Threads may share one. A pickle of it holds its bundle's files."""

    def __init__(
        self, source: str | Path, device: str = "auto", threads: int | None = None
    ) -> None:
        self.bundle, graphs = open_bundle(source)
        self._asked = device, threads  # where it is unpickled, the machine may be another
        self.threads = threads or core_count()
        self.network = Network(self.bundle, graphs.pop(GRAPH), device, self.threads)
        device = self.device if device.startswith("cuda") else self.device.replace("cuda", "auto")
        # The networks of the bundles within, by their folders' names, then any other graph.
        self.networks = {
            name: Network(inner, graphs.pop(f"{name}/{GRAPH}"), device, 1)
            for name, inner in self.bundle.inner.items()
        }
        self.sessions = {name: Session(graph, device, 1, _SLOPES) for name, graph in graphs.items()}

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (bundle_files(self.bundle), *self._asked)

    @property
    def manifest(self) -> Manifest:
        """The bundle's manifest: its labels, its input, and where it came from."""
        return self.bundle.manifest

    @property
    def labels(self) -> list[str]:
        """The classes, in the order of every array's class axis."""
        return list(self.manifest.labels)

    @property
    def version(self) -> str:
        """A digest of the whole bundle."""
        return self.bundle.manifest.version

    @property
    def device(self) -> str:
        """Where the graph really runs: "cpu" or "cuda:N"."""
        return self.network.session.device

    @property
    def prototypes(self) -> Mapping[str, Prototype]:
        """The training examples that evidence refers to by id."""
        return self.bundle.prototypes

    def explain(
        self,
        inputs: Iterable[Any],
        *,
        top: int | None = None,
        top_classes: int | None = None,
        against: str | None = None,
        flip: bool = False,
    ) -> Results:
        """Classify and explain a list, an array, a column or a data frame of inputs.

        `top` keeps that many pieces of evidence a row, and `top_classes` the figures of that many
        classes in its JSON. `against` names a class to explain the label against, in place of the
        runner-up. With `flip`, a text's row has the fewest words whose removal changes its answer.
        """
        question = self.manifest.question(against, flip)
        elements = self.network.cut(self.manifest.listed(inputs))
        for caution in self.manifest.input.cautions(elements):
            warnings.warn(caution, InputWarning, stacklevel=2)
        results = self.network.explain(elements, *question)
        return results.indexed_as(inputs).top(top, top_classes)

    def to_html(self) -> str:
        """The model page: every head with its prototypes, and their map."""
        with beyond_slim("A page"):
            from protoserve.pictures.pages import model_page

        return model_page(self.bundle)

    def to_svg(self) -> str:
        """A static picture of the model's prototypes."""
        return model_svg(self.bundle)

    def _repr_svg_(self) -> str:
        return self.to_svg()

    def __repr__(self) -> str:
        return (
            f"<Model {self.manifest.name} {self.version}, {self.manifest.family}, on {self.device}>"
        )


def _unpickled(files: dict[str, bytes], device: str, threads: int | None) -> Model:
    folder = Path(tempfile.mkdtemp(prefix="protoserve-bundle-"))
    model = Model(write_files(folder, files), device, threads)
    weakref.finalize(model, shutil.rmtree, folder, ignore_errors=True)
    return model


def load(
    bundle: str | Path = "ecg",
    *,
    device: str = "auto",
    threads: int | None = None,
    revision: str | None = None,
) -> Model:
    """Open a bundle's folder, "ecg" for the shipped model, or "hf://owner/name" from the Hub.

    `device` is "auto", "cpu", "cuda" or "cuda:N". Without a working GPU, "cuda" is an error.
    `revision` pins a bundle from the Hub to a commit, a tag or a branch.
    """
    if revision is not None:
        if not str(bundle).startswith(HUB) or "@" in str(bundle):
            raise UsageError("revision pins a bundle named as hf://owner/name. Leave it out.")
        bundle = f"{bundle}@{revision}"
    return Model(bundle, device, threads)

"""Deciding which streams take a step together.

Live streams, short files and a GPU all come through here. The cost of a step's Python calls is
shared by its streams, so they should be many; and its arrays should fit the cache.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from protoserve._core.arrays import Array
from protoserve._core.states import Packed, Tree, pack, unpack
from protoserve.kinds import batches_by_length
from protoserve.signals.resample import Samples

_Result = TypeVar("_Result")
_CPU_BLOCK_S = 1800
_LARGEST_CPU_BLOCK, _GPU_BLOCK = 1 << 20, 1 << 22  # samples
_STATE_S = 4  # a stream's state costs a step about as much as this much signal


class Turn(NamedTuple, Generic[Tree]):
    """One stream's part in a round."""

    state: Packed[Tree]
    samples: Array  # (sample, lead)
    closing: bool


def block_size(fs: float, device: str) -> int:
    """The most samples in a step, over all its streams."""
    return int(min(_CPU_BLOCK_S * fs, _LARGEST_CPU_BLOCK)) if device == "cpu" else _GPU_BLOCK


def in_steps(blocks: Iterable[Array], size: int, leads: int) -> Iterator[Samples]:
    """One recording, however it is read, in steps of `size` samples. The last closes it."""
    held = [np.zeros((0, leads), np.float32)]
    count = 0
    for block in blocks:
        while count + len(block) > size:
            yield Samples.of_one(_end_to_end([*held, block[: size - count]]))
            block = block[size - count :]
            held = []
            count = 0
        held.append(block)
        count += len(block)
    yield Samples.of_one(_end_to_end(held), closing=True)


def _end_to_end(blocks: list[Array]) -> Array:
    """Each lead's samples lie side by side in memory."""
    return np.hstack([block.T for block in blocks]).T


def _samples(chunks: Sequence[Array], closing: Sequence[bool]) -> Samples:
    counts = np.array(list(map(len, chunks)))
    values = np.zeros((len(chunks), chunks[0].shape[1], counts.max()))
    for row, chunk in zip(values, chunks, strict=True):
        row[:, : len(chunk)] = chunk.T
    return Samples(values, counts, np.array(closing))


def advance(
    step: Callable[[Tree, Samples], tuple[Tree, Sequence[_Result]]],
    turns: Sequence[Turn[Tree]],
    fs: float,
    device: str,
) -> list[tuple[Packed[Tree], list[_Result]]]:
    """Each stream's next state, and the results of its steps. A long chunk takes several.

    The streams' states must be of one shape. `step` gives a result for each of its streams.
    """
    size = block_size(fs, device)
    states = [turn.state for turn in turns]
    results: list[list[_Result]] = [[] for _ in turns]
    left = np.array([len(turn.samples) for turn in turns])
    waiting = np.arange(len(turns))
    start = 0
    while len(waiting):
        costs = np.minimum(left[waiting], size) + int(_STATE_S * fs)
        for batch in batches_by_length(costs, size):
            streams = waiting[batch].tolist()
            chunks = [turns[i].samples[start : start + size] for i in streams]
            closing = [turns[i].closing and left[i] <= size for i in streams]
            state, outputs = step(unpack([states[i] for i in streams]), _samples(chunks, closing))
            for i, own, output in zip(streams, pack(state), outputs, strict=True):
                states[i] = own
                results[i].append(output)
        left -= size
        start += size
        waiting = waiting[left[waiting] > 0]
    return list(zip(states, results, strict=True))

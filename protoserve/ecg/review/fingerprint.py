"""Telling one recording from another by its samples, however they are chunked."""

import hashlib

import numpy as np

from protoserve._core.arrays import Array

_STRIDE = 17


class Fingerprint:
    def __init__(self, leads: int) -> None:
        self._digests = [hashlib.sha256() for _ in range(leads)]
        self.count = 0  # samples so far

    def push(self, samples: Array) -> None:
        """`samples` is (sample, lead)."""
        some = samples[-self.count % _STRIDE :: _STRIDE].astype("<f8")
        for digest, lead in zip(self._digests, some.T, strict=True):
            digest.update(np.where(np.isnan(lead), np.inf, lead).tobytes())
        self.count += len(samples)

    def __str__(self) -> str:
        return "+".join(f"ecg-{self.count}-{one.hexdigest()[:10]}" for one in self._digests)


def share_a_lead(first: str, second: str) -> bool:
    return bool(set(first.split("+")) & set(second.split("+")))

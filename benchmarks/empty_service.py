"""A BentoML endpoint that does nothing: the ceiling for any service built on it."""

from typing import Any

import bentoml


@bentoml.service
class Empty:
    @bentoml.api
    async def explain(self, inputs: list[Any]) -> list[Any]:
        return []

"""A served model, with the same `explain` as a local one."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any, Self

import httpx
import numpy as np
import orjson

from protoserve.bundle.manifest import Prototype
from protoserve.errors import InputError, ProtoserveError, first_line
from protoserve.results.explanation import Explanation, drawable
from protoserve.tables.files import inputs_of


class Client:
    """`Client("http://127.0.0.1:3000")` stands in for `protoserve.load(...)`."""

    def __init__(
        self,
        url: str,
        *,
        model: str | None = None,
        api_key: str | None = None,
        timeout_s: float = 300,
    ) -> None:
        self._named = {"model": model} if model else {}
        headers = {"authorization": f"Bearer {api_key}"} if api_key else {}
        self._http = httpx.Client(base_url=url, headers=headers, timeout=timeout_s)

    @cached_property
    def _description(self) -> dict[str, Any]:
        return dict(self._call("GET", "/model", params=self._named))

    @property
    def labels(self) -> list[str]:
        return list(self._description["labels"])

    @property
    def version(self) -> str:
        return str(self._description["version"])

    @cached_property
    def prototypes(self) -> Mapping[str, Prototype]:
        return {
            row["id"]: Prototype(**row)
            for row in self._call("GET", "/prototypes", params=self._named)
        }

    def explain(self, inputs: Iterable[Any], *, top: int | None = None) -> list[Explanation]:
        """Any number of inputs: they are sent in requests that fit the server's limits."""
        sources, limits = inputs_of(inputs, None), self._description["limits"]
        encoded = [_encoded(source, row) for row, source in enumerate(sources)]
        rows: list[dict[str, Any]] = []
        while len(rows) < len(sources):
            ahead = encoded[len(rows) : len(rows) + limits["max_rows"]]
            fitting = (
                np.cumsum([len(one) + 1 for one in ahead]) < limits["max_explain_bytes"] - 500
            ).sum()
            body = {
                "inputs": list(map(orjson.Fragment, ahead[: max(fitting, 1)])),
                "top": top,
                **self._named,
            }
            rows += self._call("POST", "/explain", len(rows), content=orjson.dumps(body))
        return [
            drawable(row, orjson.loads(one), self.prototypes)
            for row, one in zip(rows, encoded, strict=True)
        ]

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(self, method: str, path: str, first_row: int = 0, **options: Any) -> Any:
        try:
            response = self._http.request(method, path, **options)
            answer = orjson.loads(response.content)
        except (httpx.HTTPError, orjson.JSONDecodeError) as error:
            raise ProtoserveError(
                f"{self._http.base_url}: no answer from protoserve ({first_line(error)}). Is "
                "it running there?"
            ) from None
        if response.is_success:
            return answer
        field = answer.get("field") or ""
        if field.startswith("inputs["):
            raise InputError(
                answer["error"].removeprefix(f"{field}: "), first_row + int(field[7:-1])
            )
        raise ProtoserveError(f"{self._http.base_url}: {answer.get('error', response.status_code)}")


def _encoded(source: Any, row: int) -> bytes:
    try:
        return orjson.dumps(source, default=lambda value: value.tolist())
    except TypeError as error:
        raise InputError(f"it cannot be sent as JSON ({first_line(error)}).", row) from None

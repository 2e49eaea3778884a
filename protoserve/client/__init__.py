"""A served model, which explains, scores and streams as a local one does."""

import time
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

import httpx
import numpy as np
import orjson

from protoserve.bundle.manifest import Prototype
from protoserve.client.stream import RemoteStream
from protoserve.ecg.choice import LeadChoice, named_leads
from protoserve.ecg.rhythm.limits import checked_limits
from protoserve.errors import InputError, InputWarning, ProtoserveError, UsageError, first_line
from protoserve.flips import MOST_FLIPS
from protoserve.kinds import joined, spec_of
from protoserve.results.explanation import Explanation, drawable
from protoserve.signals.formats import files_of, resolve, split_part
from protoserve.signals.sources import Source, samples_of
from protoserve.tables.files import Columns, Trained, inputs_of

_SWAP_S = 0.2  # before asking again, while a server's workers take a new model


class Scored(NamedTuple):
    beats: list[Explanation]
    episodes: list[dict[str, Any]]
    summary: dict[str, Any]


class _Away(ProtoserveError):
    """The server did not answer."""


def _limits(rate_limits: tuple[float, float] | None) -> dict[str, Any]:
    limits = checked_limits(rate_limits)
    return {"rate_limits": list(limits)} if limits else {}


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
        self._headers, self._timeout_s = headers, timeout_s
        self._about: dict[str, Any] = {}
        self._known: tuple[str, Mapping[str, Prototype]] = "", {}

    def _description(self) -> dict[str, Any]:
        """As it is now. The server may take a new model at any time."""
        self._about = dict(self._call("GET", "/model", params=self._named))
        return self._about

    @property
    def labels(self) -> list[str]:
        """The served model's classes."""
        return list(self._description()["labels"])

    @property
    def version(self) -> str:
        """The served model's version."""
        return str(self._description()["version"])

    @property
    def prototypes(self) -> Mapping[str, Prototype]:
        """The served model's prototypes, with their examples."""
        return self._prototypes_of(self.version)[1]

    def _prototypes_of(self, version: str) -> tuple[str, Mapping[str, Prototype]]:
        """With their own version, which is another if the server has moved on."""
        if self._known[0] != version:
            rows, served = self._versioned("GET", "/prototypes", params=self._named)
            self._known = served, {row["id"]: Prototype(**row) for row in rows}
        return self._known

    def _with_prototypes(
        self, ask: Callable[[], tuple[Any, str]]
    ) -> tuple[Any, Mapping[str, Prototype]]:
        """An answer, and the prototypes of the very model that gave it."""
        deadline = time.monotonic() + self._timeout_s
        while time.monotonic() < deadline:
            answer, version = ask()
            served, prototypes = self._prototypes_of(version)
            if served == version:
                return answer, prototypes
            time.sleep(_SWAP_S)
        raise ProtoserveError(f"{self._http.base_url}: its model keeps changing. Try again later.")

    def explain(
        self,
        inputs: Iterable[Any],
        *,
        top: int | None = None,
        top_classes: int | None = None,
        against: str | None = None,
        flip: bool = False,
    ) -> list[Explanation]:
        """Classify and explain any number of inputs, in requests that fit the server's limits."""
        about = self._about or self._description()
        trained, limits = Trained(columns=Columns(**about["columns"])), about["limits"]
        cells, columns = spec_of(about["input"]["kind"]).cells, about["input"].get("columns")
        sources = inputs_of(inputs, cells and cells._replace(joins=bool(columns)), trained)
        encoded = [_encoded(source, row) for row, source in enumerate(sources)]
        most = min(limits["max_rows"], MOST_FLIPS) if flip else limits["max_rows"]
        asked = {"top_classes": top_classes, "against": against, "flip": flip}
        rows: list[Explanation] = []
        while len(rows) < len(sources):
            ahead = encoded[len(rows) : len(rows) + most]
            fitting = (
                np.cumsum([len(one) + 1 for one in ahead]) < limits["max_explain_bytes"] - 500
            ).sum()
            body = {
                "inputs": list(map(orjson.Fragment, ahead[: max(fitting, 1)])),
                "top": top,
                **{name: value for name, value in asked.items() if value},
                **self._named,
            }
            ask = partial(
                self._versioned, "POST", "/explain", len(rows), content=orjson.dumps(body)
            )
            answers, prototypes = self._with_prototypes(ask)
            rows += [
                drawable(row, _as_shown(orjson.loads(one), columns), prototypes)
                for row, one in zip(answers, ahead, strict=False)
            ]
        return rows

    def score(
        self,
        source: Source,
        fs: float | None = None,
        *,
        lead: LeadChoice = None,
        top: int | None = None,
        abnormal: bool = False,
        rate_limits: tuple[float, float] | None = None,
    ) -> Scored:
        """Score a file or a signal on the server, as `ecg.score` does. It waits for a job."""
        given = {"fs": fs, "top": top, "abnormal": abnormal, **self._named}
        fields = {name: value for name, value in given.items() if value is not None}
        fields |= _limits(rate_limits)
        if isinstance(source, str | PathLike):
            job, _ = self._upload(
                "/ecg/jobs", resolve(Path(source)), fields | {"lead": named_leads(lead)}
            )
        elif fs is None:
            raise UsageError("a signal needs its sampling rate. Pass fs.")
        else:
            body = _encoded({"signal": samples_of(source).squeeze(), **fields}, 0)
            job = self._call("POST", "/ecg/jobs", content=body)
        path = f"/ecg/jobs/{job['id']}"
        try:
            self._wait_for(path)
            answer = self._call("GET", f"{path}/result")
        finally:
            with suppress(httpx.HTTPError):
                self._http.delete(path)
        return Scored(
            [Explanation(**row) for row in answer["beats"]], answer["episodes"], answer["summary"]
        )

    def scan(
        self,
        path: str | PathLike[str],
        fs: float | None = None,
        *,
        lead: str | Sequence[str] = (),
        top: int | None = None,
    ) -> list[Explanation]:
        """The episodes in a file, as `protoserve.scan` finds them."""
        given = {"fs": fs, "top": top, "lead": lead if isinstance(lead, str) else list(lead)}
        ask = partial(self._upload, "/scan", resolve(Path(path)), given | self._named)
        answer, prototypes = self._with_prototypes(ask)
        for note in answer["warnings"]:
            warnings.warn(note, InputWarning, stacklevel=2)
        return [drawable(row, row["input"], prototypes) for row in answer["episodes"]]

    def stream(
        self,
        fs: float,
        *,
        leads: int = 1,
        top: int | None = None,
        abnormal: bool = False,
        rate_limits: tuple[float, float] | None = None,
    ) -> RemoteStream:
        """Open a stream like `ecg.Stream`. It tries for `timeout_s` to resume if it is cut."""
        base = self._http.base_url
        url = base.copy_with(scheme=base.scheme.replace("http", "ws")).join("ecg/stream")
        options = {"fs": fs, "leads": leads, "top": top, "abnormal": abnormal, **self._named}
        options |= _limits(rate_limits)
        return RemoteStream(str(url), self._headers, options, self._timeout_s)

    def _upload(self, route: str, path: Path, fields: dict[str, Any]) -> tuple[Any, str]:
        if not (files := files_of(path))[0].is_file():
            raise InputError(f"{path}: no such file or WFDB record. Check the path.")
        with ExitStack() as stack:
            opened = [("file", (one.name, stack.enter_context(one.open("rb")))) for one in files]
            return self._versioned(
                "POST", route, files=opened, data=fields | {"part": split_part(path)[1]}
            )

    def _wait_for(self, job: str) -> None:
        """Through a restart of the server, too."""
        heard, pause_s = time.monotonic(), 0.05
        while True:
            time.sleep(pause_s := min(pause_s * 1.3, 1))
            try:
                if self._call("GET", job)["status"] != "running":
                    return
                heard = time.monotonic()
            except _Away:
                if time.monotonic() - heard > self._timeout_s:
                    raise

    def close(self) -> None:
        """Close the connections."""
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(self, method: str, path: str, **options: Any) -> Any:
        return self._versioned(method, path, **options)[0]

    def _versioned(
        self, method: str, path: str, first_row: int = 0, **options: Any
    ) -> tuple[Any, str]:
        """The answer, and the version of the model that gave it."""
        try:
            response = self._http.request(method, path, **options)
            answer = orjson.loads(response.content)
        except (httpx.HTTPError, orjson.JSONDecodeError) as error:
            raise _Away(
                f"{self._http.base_url}: no answer from protoserve ({first_line(error)}). Is "
                "it running there?"
            ) from None
        if response.is_success:
            return answer, response.headers.get("x-model-version", "")
        field = answer.get("field") or ""
        if field.startswith("inputs["):
            raise InputError(
                answer["error"].removeprefix(f"{field}: "), first_row + int(field[7:-1])
            )
        if field in ("file", "signal"):
            raise InputError(answer["error"])
        raise ProtoserveError(f"{self._http.base_url}: {answer.get('error', response.status_code)}")


def _as_shown(source: Any, columns: Sequence[str] | None) -> Any:
    return joined(source, columns, 0).columns if columns else source


def _encoded(source: Any, row: int) -> bytes:
    try:
        return orjson.dumps(source, default=lambda value: value.tolist())
    except TypeError as error:
        raise InputError(f"it cannot be sent as JSON ({first_line(error)}).", row) from None

"""Fetching a database of WFDB records, as PhysioNet publishes it."""

import re
from pathlib import Path

import httpx

from protoserve._core.atomic import whole
from protoserve.bundle.opening import checksum
from protoserve.errors import ProtoserveError, first_line

_INDEX = "SHA256SUMS.txt"


class Database(httpx.Client):
    def __init__(self, url: str) -> None:
        super().__init__(base_url=url, follow_redirects=True, timeout=60)

    def _content(self, name: str) -> bytes:
        try:
            return self.get(name).raise_for_status().content
        except httpx.HTTPError as error:
            raise ProtoserveError(
                f"{self.base_url}{name}: cannot fetch it ({first_line(error)}). "
                "Check the connection; a second run keeps what has arrived."
            ) from None

    def record_files(self) -> dict[str, str]:
        """The names of headers, signals and annotations, with their checksums."""
        index = self._content(_INDEX).decode(errors="replace")
        found = re.findall(r"(?m)^([0-9a-f]{64})[ *]+(\w+\.(?:hea|dat|atr))\s*$", index)
        if not found:
            raise ProtoserveError(f"{self.base_url}{_INDEX} lists no records. Check --url.")
        return {name: digest for digest, name in found}

    def fetch(self, name: str, digest: str, folder: Path) -> bool:
        """Return False if the folder already has the file."""
        if (folder / name).is_file():
            if checksum((folder / name).read_bytes()) == digest:
                return False
            raise ProtoserveError(
                f"{folder / name} is not the published file, and is left as it is. Move it away, "
                "or choose another --out."
            )
        content = self._content(name)
        if checksum(content) != digest:
            raise ProtoserveError(
                f"{name} arrived damaged: its checksum differs. Run the command again."
            )
        with whole(folder / name) as draft:
            draft.write_bytes(content)
        return True

import hashlib
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support import cli, cli_process

FILES = {"100.hea": b"header", "100.dat": b"signal", "100.atr": b"beats", "../escape.dat": b"x"}


@pytest.fixture
def mirror(tmp_path):
    (folder := tmp_path / "site" / "mitdb").mkdir(parents=True)
    for name, content in FILES.items():
        (folder / name).write_bytes(content)
    sums = (f"{hashlib.sha256(content).hexdigest()} {name}\n" for name, content in FILES.items())
    (folder / "SHA256SUMS.txt").write_text("".join(sums))
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=folder.parent)
    ) as server:
        threading.Thread(target=server.serve_forever).start()
        yield (
            folder,
            [
                "data",
                "mitdb",
                "--url",
                f"http://127.0.0.1:{server.server_port}/mitdb",
                "-o",
                tmp_path / "got",
            ],
        )
        server.shutdown()


def test_the_database_is_fetched_once(mirror, tmp_path):
    assert "fetched 3 files" in cli_process(*mirror[1]).stderr
    assert (tmp_path / "got" / "100.dat").read_bytes() == b"signal"
    assert not (tmp_path / "escape.dat").exists()
    assert "fetched 0 files" in cli(*mirror[1]).stderr


def test_a_damaged_download_is_not_kept(mirror, tmp_path):
    (mirror[0] / "100.dat").write_bytes(b"sign")
    done = cli(*mirror[1])
    assert done.returncode == 1
    assert "checksum" in done.stderr
    assert not (tmp_path / "got" / "100.dat").exists()


def test_a_file_that_someone_changed_is_not_replaced(mirror, tmp_path):
    (tmp_path / "got").mkdir()
    (tmp_path / "got" / "100.atr").write_bytes(b"my corrections")
    assert "100.atr" in cli(*mirror[1]).stderr
    assert (tmp_path / "got" / "100.atr").read_bytes() == b"my corrections"


@pytest.mark.parametrize(
    ("name", "wanted", "unwanted"),
    [
        ("ludb", "data/1.avf", "data/../../escape.i"),
        ("afdb", "04015.qrs", "04015.dat"),
        ("nstdb", "em.dat", "118e00.dat"),
        ("afpdb", "p01.dat", "t01.dat"),
        ("cinc2015", "training/a103l.mat", "sources/entry.zip"),
        ("ptbxl", "training/ptb-xl/g1/HR00001.hea", "training/georgia/g1/E00001.hea"),
        ("cinc2017", "REFERENCE-v3.csv", "sources/entry.zip"),
    ],
)
def test_only_what_training_reads_of_a_set_is_fetched(mirror, tmp_path, name, wanted, unwanted):
    (mirror[0] / wanted).parent.mkdir(parents=True, exist_ok=True)
    (mirror[0] / wanted).write_bytes(b"x")
    digest = hashlib.sha256(b"x").hexdigest()
    (mirror[0] / "SHA256SUMS.txt").write_text(f"{digest} {wanted}\n{digest} {unwanted}\n")
    assert "fetched 1 files" in cli("data", name, *mirror[1][2:]).stderr
    assert (tmp_path / "got" / wanted).is_file()

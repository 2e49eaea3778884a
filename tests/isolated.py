"""Runs a shell script where there is no network but loopback. `run_isolated` starts this file."""

import fcntl
import os
import socket
import struct
import subprocess
import sys
from pathlib import Path

import pytest

_SET_FLAGS, _UP = 0x8914, 1
_UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]


def run_isolated(script, cwd, **environment):
    """Whatever the script leaves running ends with it."""
    if sys.platform != "linux" or subprocess.run([*_UNSHARE, "true"]).returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs network namespaces")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = {**os.environ, "PATH": path, **environment}
    return subprocess.run(
        [*_UNSHARE, sys.executable, __file__, script],
        cwd=cwd,
        env={name: str(value) for name, value in variables.items() if value is not None},
        capture_output=True,
        text=True,
        timeout=600,
    )


if __name__ == "__main__":
    with socket.socket() as probe:
        fcntl.ioctl(probe, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))
    assert len(Path("/proc/net/route").read_text().splitlines()) <= 1, "there is a way out"
    os.execvp("bash", ["bash", "-ec", sys.argv[1]])

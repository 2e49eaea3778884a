"""This worker's sockets. BentoML tells a service neither its host nor its port."""

import sys
from contextlib import suppress
from ipaddress import ip_address
from typing import NamedTuple

import psutil


class Address(NamedTuple):
    host: str
    port: int

    @property
    def is_loopback(self) -> bool:
        return ip_address(self.host).is_loopback


def allow_many_sockets() -> None:
    """Many systems start a process with room for 1,024 open files, and each stream takes one."""
    if sys.platform != "win32":
        import resource

        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):  # macOS states a limit that it does not grant
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


def listening_addresses() -> list[Address]:
    sockets = psutil.Process().net_connections("tcp")
    return sorted({Address(*one.laddr) for one in sockets if one.status == psutil.CONN_LISTEN})

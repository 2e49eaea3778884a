"""Where this worker really listens. BentoML tells a service neither its host nor its port."""

from ipaddress import ip_address
from typing import NamedTuple

import psutil


class Address(NamedTuple):
    host: str
    port: int

    @property
    def is_loopback(self) -> bool:
        return ip_address(self.host).is_loopback


def listening_addresses() -> list[Address]:
    sockets = psutil.Process().net_connections("tcp")
    return sorted({Address(*one.laddr) for one in sockets if one.status == psutil.CONN_LISTEN})

"""Reads and writes the samples of an ingestd daemon.

daq = ingestd.connect()
shot = daq.read("breeder.magnetics.mirnov", shot=22471, t0=0, t1=0.02)
shot.to_xarray()["value"].plot.line(x="t")
"""

from .client import Client, connect
from .result import Result
from .transport import Error, IncompleteError, IncompleteWarning, NotFoundError, RefusedRowsError

__all__ = [
    "Client",
    "Error",
    "IncompleteError",
    "IncompleteWarning",
    "NotFoundError",
    "RefusedRowsError",
    "Result",
    "connect",
]

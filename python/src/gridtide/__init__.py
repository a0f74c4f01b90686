"""Standing queries over streams of events.

`run` answers a query over data frames or files, with no cluster. `connect` gives a client for a cluster.
"""

from gridtide._cluster import Cluster, connect
from gridtide._descriptions import Query, Stream, Table, User
from gridtide._errors import Error, GridtideWarning
from gridtide._local import run
from gridtide._publishing import Published
from gridtide._results import Result, Results
from gridtide._subscription import Subscription

__all__ = [
    "Cluster",
    "Error",
    "GridtideWarning",
    "Published",
    "Query",
    "Result",
    "Results",
    "Stream",
    "Subscription",
    "Table",
    "User",
    "connect",
    "run",
]

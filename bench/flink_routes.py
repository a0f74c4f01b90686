#!/usr/bin/env python3
"""The ten most frequent routes of the last half hour, at each minute, by Flink SQL in streaming mode.

Usage: flink_routes.py TRIPS_CSV OUTPUT_CSV
"""

# Flink is too large to install only for checking types.
# mypy: disable-error-code="import-not-found, import-untyped"

import csv
import os
import signal
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NoReturn

from pyflink.java_gateway import get_gateway
from pyflink.table import EnvironmentSettings, TableEnvironment

WINDOW_MINUTES = 30

TRIPS = """
CREATE TABLE trips (
    medallion STRING, licence STRING, pickup STRING, dropoff TIMESTAMP(3), seconds STRING, miles STRING,
    lon1 DOUBLE, lat1 DOUBLE, lon2 DOUBLE, lat2 DOUBLE,
    payment STRING, fare STRING, surcharge STRING, tax STRING, tip STRING, tolls STRING, total STRING,
    WATERMARK FOR dropoff AS dropoff - INTERVAL '0.001' SECOND
) WITH ('connector' = 'filesystem', 'format' = 'csv', 'path' = '{path}')
"""

ROUTES = """
CREATE VIEW routes AS
SELECT dropoff, x1, y1, x2, y2
FROM (SELECT dropoff, {x1} AS x1, {y1} AS y1, {x2} AS x2, {y2} AS y2 FROM trips)
WHERE LEAST(x1, y1, x2, y2) >= 1 AND GREATEST(x1, y1, x2, y2) <= 300
"""

QUERY = """
SELECT window_end, place, origin, destination, trips FROM (
    SELECT *, ROW_NUMBER() OVER (PARTITION BY window_start, window_end ORDER BY trips DESC, origin, destination) AS place
    FROM (
        SELECT window_start, window_end, COUNT(*) AS trips,
               CAST(x1 AS STRING) || '.' || CAST(y1 AS STRING) AS origin,
               CAST(x2 AS STRING) || '.' || CAST(y2 AS STRING) AS destination
        FROM TABLE(HOP(TABLE routes, DESCRIPTOR(dropoff), INTERVAL '1' MINUTE, INTERVAL '30' MINUTE))
        GROUP BY window_start, window_end, x1, y1, x2, y2
    )
) WHERE place <= 10
"""


def axis(billionths: str, step: int) -> str:
    return f"1 + CAST(FLOOR((2 * ({billionths}) + {step}) / {2 * step}e0) AS INT)"


def x_of(longitude: str) -> str:
    return axis(f"FLOOR({longitude} * 1e9 + 0.5) + 74913585000", 5986000)


def y_of(latitude: str) -> str:
    return axis(f"41474937000 - FLOOR({latitude} * 1e9 + 0.5)", 4491556)


def exit_with_flink() -> NoReturn:
    """A child's processor time counts towards its parent's only once it has been waited for."""
    jvm = get_gateway().jvm
    process = int(jvm.java.lang.management.ManagementFactory.getRuntimeMXBean().getName().split("@")[0])
    os.kill(process, signal.SIGTERM)
    os.waitpid(process, 0)
    # A normal exit would try to free objects in the process that has ended.
    os._exit(0)


def write_routes(trips: Path, output: str) -> None:
    flink = TableEnvironment.create(EnvironmentSettings.in_streaming_mode())
    flink.get_config().set("parallelism.default", "1")
    flink.get_config().set("pipeline.object-reuse", "true")
    flink.execute_sql(TRIPS.format(path=str(trips).replace("'", "''")))
    flink.execute_sql(ROUTES.format(x1=x_of("lon1"), y1=y_of("lat1"), x2=x_of("lon2"), y2=y_of("lat2")))
    with flink.execute_sql(QUERY).collect() as results:
        rows = sorted(tuple(row) for row in results)
    # Flink goes on until the window is empty. The others stop at the minute after the last trip.
    last_instant = sorted({row[0] for row in rows})[-WINDOW_MINUTES]
    with open(output, "w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(row[1:] for row in rows if row[0] <= last_instant)


def main(trips: str, output: str) -> None:
    # Flink passes over a file whose name begins with a dot.
    with TemporaryDirectory() as folder:
        link = Path(folder, "trips.csv")
        link.symlink_to(Path(trips).resolve())
        write_routes(link, output)
    exit_with_flink()


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2])

#!/usr/bin/env python3
"""The ten most frequent routes of the last half hour, at each minute, by DuckDB.

Usage: duckdb_routes.py TRIPS_CSV OUTPUT_CSV
"""

import sys

import duckdb

# Each minute's counts go to the 30 windows that hold that minute, which is the cheapest plain way to slide a window.
QUERY = """
CREATE MACRO axis(billionths, step) AS 1 + floor((2 * billionths + step) / (2 * step))::INTEGER;
CREATE MACRO x(lon) AS axis(round(lon * 1e9)::BIGINT + 74913585000, 5986000);
CREATE MACRO y(lat) AS axis(41474937000 - round(lat * 1e9)::BIGINT, 4491556);
CREATE TABLE routes AS
WITH trips AS (
    SELECT epoch(column03)::BIGINT // 60 AS minute,
           x(column06) AS x1, y(column07) AS y1, x(column08) AS x2, y(column09) AS y2
    FROM read_csv($trips, header = false)
), minutes AS (
    SELECT minute, x1 || '.' || y1 AS origin, x2 || '.' || y2 AS destination, count(*) AS trips
    FROM trips WHERE least(x1, y1, x2, y2) >= 1 AND greatest(x1, y1, x2, y2) <= 300
    GROUP BY minute, x1, y1, x2, y2
), windows AS (
    SELECT minute + later AS instant, origin, destination, sum(trips) AS trips
    FROM minutes, range(1, 31) AS steps(later)
    WHERE instant <= (SELECT max(minute) + 1 FROM minutes)
    GROUP BY ALL
)
SELECT instant, row_number() OVER (PARTITION BY instant ORDER BY trips DESC, origin, destination) AS rank,
       origin, destination, trips
FROM windows QUALIFY rank <= 10
"""


def main(trips: str, output: str) -> None:
    database = duckdb.connect()
    database.execute(QUERY, {"trips": trips})
    rows = database.sql("SELECT rank, origin, destination, trips FROM routes ORDER BY instant, rank")
    rows.write_csv(output, header=False)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2])

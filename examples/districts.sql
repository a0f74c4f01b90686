-- The ten districts with the most vehicles, and how many of those are free.
--   gridtide generate districts > districts.geojson
--   gridtide generate pings | gridtide run --query examples/districts.sql --table districts=districts.geojson
SELECT districts.name AS district, count(*) AS vehicles, count(*) FILTER (WHERE status = 'free') AS free
FROM pings [LATEST BY vehicle RANGE 2m STEP 30s]
JOIN districts ON ST_Covers(districts.geometry, ST_Point(lon, lat))
GROUP BY district
ORDER BY vehicles DESC
LIMIT 10

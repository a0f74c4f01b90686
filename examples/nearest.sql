-- The five free vehicles nearest to Grand Central, twice a minute. A vehicle that is silent for two minutes drops out.
--   gridtide generate pings | gridtide run --query examples/nearest.sql
SELECT vehicle, round(distance(lon, lat, -73.9772, 40.7527)) AS metres, lon, lat
FROM pings [LATEST BY vehicle RANGE 2m STEP 30s]
WHERE status = 'free'
ORDER BY metres
LIMIT 5

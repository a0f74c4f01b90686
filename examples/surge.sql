-- Where orders outnumber free vehicles most, each minute.
--   gridtide generate orders --count 15000 > orders.jsonl
--   gridtide generate pings > pings.csv
--   gridtide run --query examples/surge.sql --stream orders=orders.jsonl --stream pings=pings.csv --time-column orders=done_at
SELECT cell, orders, coalesce(vehicles, 0) AS vehicles, orders / (coalesce(vehicles, 0) + 1) AS surge
FROM (
  SELECT h3(pickup.lon, pickup.lat, 8) AS cell, count(*) AS orders
  FROM orders [RANGE 10m STEP 1m]
  WHERE pickup.lon IS NOT NULL
  GROUP BY cell
) LEFT JOIN (
  SELECT h3(lon, lat, 8) AS cell, count(*) AS vehicles
  FROM pings [LATEST BY vehicle RANGE 2m STEP 1m]
  WHERE status = 'free'
  GROUP BY cell
) USING (cell)
ORDER BY surge DESC
LIMIT 10

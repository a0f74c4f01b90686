-- The three hexagons with the most revenue within 2 km of vehicle v17, wherever it is now.
--   gridtide generate orders --count 15000 > orders.jsonl
--   gridtide generate pings > pings.csv
--   gridtide run --query examples/follow.sql --stream orders=orders.jsonl --stream pings=pings.csv --time-column orders=done_at
SELECT cell, revenue, round(distance(cell_lon(cell), cell_lat(cell), lon, lat)) AS metres
FROM (
  SELECT h3(pickup.lon, pickup.lat, 9) AS cell, sum(price) AS revenue
  FROM orders [RANGE 15m STEP 30s]
  GROUP BY cell
) JOIN (
  SELECT lon, lat
  FROM pings [LATEST BY vehicle STEP 30s]
  WHERE vehicle = 'v17'
) ON distance(cell_lon(cell), cell_lat(cell), lon, lat) < 2000
ORDER BY revenue DESC
LIMIT 3

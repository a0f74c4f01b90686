-- Where the money is: each minute, the ten hexagons with the most revenue from the last quarter of an hour.
--   gridtide generate orders | gridtide run --query examples/revenue.sql --time-column done_at
SELECT h3(pickup.lon, pickup.lat, 8) AS cell,
       sum(price) AS revenue,
       count(*) AS orders,
       median(price) AS usual_price,
       count(*) FILTER (WHERE tip > 0) AS tipped
FROM orders [RANGE 15m STEP 1m]
WHERE pickup.lon IS NOT NULL
GROUP BY cell
ORDER BY revenue DESC
LIMIT 10

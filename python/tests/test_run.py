from datetime import timedelta

import pandas
import pyarrow
import pytest
from conftest import BEGINNING, SALES, orders

import gridtide

QUERY = SALES.format("orders")


def test_every_form_of_the_same_events_gives_the_same_results(tmp_path):
    rows = orders(range(400))
    frame = pandas.DataFrame(rows)
    path = tmp_path / "day=1" / "orders.csv"
    path.parent.mkdir()
    frame.to_csv(path, index=False)
    forms = [
        frame,
        frame.set_index("at"),
        frame.sample(frac=1, random_state=1),
        frame.astype({"shop": "category"}),
        frame.assign(at=frame["at"].dt.tz_convert("Asia/Tokyo")),
        pyarrow.Table.from_pandas(frame),
        frame.to_dict("list"),
        frame.to_dict("records"),
        iter(rows),
        path,
        str(path),
    ]
    expected = gridtide.run(QUERY, {"orders": rows})
    assert expected[0].rows[0] == {"shop": "00", "orders": 20, "total": 69, "last": BEGINNING + timedelta(seconds=57)}
    for form in forms:
        assert gridtide.run(QUERY, {"orders": form}) == expected, type(form)


def test_a_frame_of_results_has_typed_columns_and_keeps_those_that_clash():
    query = "SELECT shop AS time, count(*) AS orders, max(at) AS last FROM orders [RANGE 1h] GROUP BY shop"
    results = gridtide.run(query, {"orders": orders(range(5))}, final=True, name="sales")
    frame = results.to_pandas()
    assert list(frame.columns) == ["query", "cursor", "time", "rank", "time_2", "orders", "last"]
    assert frame["time_2"].tolist() == ["00", "01", "02"] and frame["rank"].tolist() == [1, 2, 3]
    assert results.to_arrow().schema.field("last").type == pyarrow.timestamp("ms", "UTC")
    assert results[0].to_pandas()["orders"].tolist() == [2, 2, 1]
    assert results[:0].to_pandas().empty


def test_tables_may_be_frames_rows_or_geojson():
    query = "SELECT city, count(*) AS n FROM orders [RANGE 1h] JOIN shops ON orders.shop = shops.id GROUP BY city"
    shops = [{"id": "00", "city": "Tartu"}, {"id": "01", "city": "Tartu"}]
    point = {"type": "Point", "coordinates": [26.7, 58.4]}
    features = [{"type": "Feature", "properties": shop, "geometry": point} for shop in shops]
    for table in [shops, pandas.DataFrame(shops), {"type": "FeatureCollection", "features": features}]:
        (result,) = gridtide.run(query, {"orders": orders(range(6))}, tables={"shops": table}, final=True)
        assert result.rows == [{"city": "Tartu", "n": 4}]


def test_a_mistake_raises_and_a_rejected_event_warns():
    with pytest.raises(gridtide.Error, match="prize") as raised:
        gridtide.run(QUERY.replace("price", "prize"), {"orders": orders(range(5))})
    assert raised.value.code == "INVALID_ARGUMENT"
    with pytest.raises(FileNotFoundError):
        gridtide.run(QUERY, {"orders": "no-such-file.csv"})
    with pytest.warns(gridtide.GridtideWarning, match="missing") as warned:
        gridtide.run(QUERY, {"orders": [*orders(range(5)), {"shop": "00"}]})
    assert warned[0].filename == __file__


@pytest.mark.parametrize("unit", ["s", "us", "ns"])
def test_a_duration_is_seconds_in_a_frame_as_in_dicts(unit):
    frame = pandas.DataFrame({"at": [BEGINNING], "wait": pandas.Series([timedelta(seconds=90)], dtype=f"m8[{unit}]")})
    frame["opens"] = BEGINNING.time()
    frame["month"] = pandas.Period("2024-01")
    expected = [{"wait": 90, "opens": str(BEGINNING.time()), "month": "2024-01"}]
    for form in [frame, frame.to_dict("records")]:
        assert gridtide.run("SELECT wait, opens, month FROM s [RANGE 1h]", {"s": form})[0].rows == expected

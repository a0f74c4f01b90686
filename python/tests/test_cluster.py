import itertools
import signal
import threading
import time
from datetime import timedelta
from decimal import Decimal

import numpy
import pandas
import pytest
from conftest import BEGINNING, SALES, command, orders, started

import gridtide


def test_frames_and_dicts_give_what_run_gives(cluster):
    rows = orders(range(900))
    cluster.register("same", SALES.format("same"))
    assert cluster.publish("same", rows[:300]) == gridtide.Published(events=300, rejected=0)
    assert cluster.publish("same", pandas.DataFrame(rows[300:600])).events == 300
    cluster.publish("same", rows[600])
    as_people_have_them = [
        {"at": row["at"].isoformat(), "shop": row["shop"], "price": Decimal(row["price"]), "note": numpy.nan}
        for row in rows[601:700]
    ]
    cluster.publish("same", as_people_have_them)
    cluster.publish("same", ({**row, "at": int(row["at"].timestamp())} for row in rows[700:]), end=True)
    assert cluster.results("same") == gridtide.run(SALES.format("same"), {"same": rows}, name="same")
    assert cluster.result("same").rows == cluster.results("same")[-1].rows
    assert cluster.stream("same").columns == {"at": "timestamp", "shop": "text", "price": "number"}


@pytest.mark.parametrize(
    "query",
    [
        "routes(k=3)",
        "areas(k=3)",
        "SELECT ?p (COUNT(*) AS ?n) FROM STREAM <trips> [RANGE 1m STEP 1m] { ?s ?p ?o } GROUP BY ?p",
        "ASK FROM STREAM <trips> [RANGE 1m STEP 1m] { ?s ?p ?o }",
    ],
)
def test_every_kind_of_query_over_a_frame_of_trips_gives_what_run_gives(query, tmp_path):
    (tmp_path / "trips.csv").write_text(command("generate", "trips", "--count", "300"))
    names = "medallion hack_license pickup_datetime dropoff_datetime trip_time_in_secs trip_distance pickup_longitude"
    names += " pickup_latitude dropoff_longitude dropoff_latitude payment_type fare_amount surcharge mta_tax tip_amount"
    frame = pandas.read_csv(tmp_path / "trips.csv", names=[*names.split(), "tolls_amount", "total_amount"])
    with started(tmp_path / "cluster") as running, gridtide.connect(running.first_server) as cluster:
        cluster.register("q", query)
        cluster.publish("trips", frame, end=True)
        expected = gridtide.run(query, {"trips": tmp_path / "trips.csv"}, name="q")
        assert len(expected) > 3 and list(cluster.results("q")) == list(expected)


def test_a_named_producer_goes_on_where_it_stopped_and_refuses_other_events(cluster):
    rows = orders(range(50))
    for stream, form in [("dicts", list), ("generated", iter), ("frames", pandas.DataFrame)]:
        assert cluster.publish(stream, form(rows[:20]), producer="job").events == 20
        assert cluster.publish(stream, form(rows), producer="job", end=True).events == 30
        assert cluster.publish(stream, form(rows), producer="job").events == 0
        with pytest.raises(gridtide.Error, match="has sent other"):
            cluster.publish(stream, form(orders(range(100, 200))), producer="job")
        assert cluster.stream(stream).accepted == 50


def test_rejected_events_are_counted_and_named(cluster):
    cluster.publish("picky", orders(range(10, 20)))
    rows = [*orders([21]), {**orders([22])[0], "price": "free"}, *orders([1])]
    with pytest.warns(gridtide.GridtideWarning, match=r"(?s)event 1: its price is of type text.*late"):
        assert cluster.publish("picky", rows) == gridtide.Published(events=3, rejected=2)


def test_a_named_producer_knows_other_events_that_end_alike(cluster):
    cluster.publish("alike", iter(orders([1, 5])), producer="job")
    with pytest.raises(gridtide.Error, match="has sent other"):
        cluster.publish("alike", iter(orders([2, 5, 6])), producer="job")


def test_a_frame_of_which_much_is_late_is_counted_and_warned_of(cluster):
    cluster.publish("tardy", orders([100]))
    with pytest.warns(gridtide.GridtideWarning, match="were late"):
        assert cluster.publish("tardy", pandas.DataFrame(orders(range(90, 110)))) == gridtide.Published(20, 10)


def test_a_mistyped_time_column_changes_no_stream(cluster):
    with pytest.raises(gridtide.Error, match="no column att"):
        cluster.publish("typo", iter(orders([1])), time_column="att")
    cluster.publish("typo", orders([1]))
    with pytest.raises(gridtide.Error, match="timed by at,"):
        cluster.publish("typo", orders([2]), time_column="att")
    assert cluster.stream("typo").time_column == "at"


def test_a_slow_generators_rows_go_at_once_and_a_failing_ones_are_not_dropped(cluster):
    def readings():
        yield from orders([0])
        time.sleep(0.2)
        yield from orders([1])
        assert cluster.stream("slow").columns
        yield from orders([2])
        raise OSError("the sensor is gone")

    with pytest.raises(OSError, match="sensor"):
        cluster.publish("slow", readings())
    stream = cluster.stream("slow")
    assert stream.accepted + stream.held == 3


@pytest.mark.parametrize("name", ["steps/1", "steps/*"])
def test_reading_a_few_at_a_time_from_a_cursor_gives_each_result_once(cluster, name):
    if not list(cluster.queries("steps/")):
        cluster.register_all({f"steps/{number}": SALES.format("steps") + f" LIMIT {number}" for number in (1, 2)})
        cluster.publish("steps", orders(range(600)))
    with cluster.subscribe(name, start="start") as subscription:
        cursor = subscription.cursor
    expected = list(cluster.results(name))
    found = []
    for _ in expected:
        with cluster.subscribe(name, after=cursor, until_caught_up=True) as subscription:
            found += itertools.islice(subscription, 3)
            cursor = subscription.cursor
    assert len(expected) > 6 and sorted(found, key=repr) == sorted(expected, key=repr)


def test_a_subscription_goes_on_after_ctrl_c(cluster):
    cluster.publish("interrupted", orders([0]))
    cluster.register("interrupted", "SELECT count(*) AS n FROM interrupted [RANGE 1h]")
    with cluster.subscribe("interrupted") as subscription:
        threading.Timer(0.3, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT]).start()
        with pytest.raises(KeyboardInterrupt):
            list(subscription)
        cluster.publish("interrupted", orders([1]), end=True)
        assert next(subscription).time == BEGINNING + timedelta(seconds=1)


def test_sources_are_merged(cluster):
    stream = cluster.create_stream("merged", time_column="at", sources=["a", "b"], lateness=timedelta(seconds=0))
    assert stream.sources == ["a", "b"]
    cluster.publish("merged", pandas.DataFrame(orders(range(1, 600, 2))), source="a", end=True)
    assert cluster.stream("merged").waits_for == "b"
    cluster.publish("merged", orders(range(0, 600, 2)), source="b", end=True)
    assert cluster.stream("merged").accepted == 600
    with pytest.raises(gridtide.Error, match="no source"):
        cluster.publish("merged", orders([700]), source="c")


def test_a_later_subscription_goes_on_after_a_cursor_also_of_a_prefix(cluster):
    cluster.register_all({f"shop/{number}": SALES.format("resumed") + f" LIMIT {number}" for number in (1, 2)})
    cluster.publish("resumed", orders(range(300)))
    with cluster.subscribe("shop/1", start="start") as one:
        first_two = list(itertools.islice(one, 2))
    with cluster.subscribe("shop/*", start="start", until_caught_up=True) as every:
        early = list(every)
    cluster.publish("resumed", orders(range(300, 600)))
    rest = list(cluster.subscribe("shop/1", after=one.cursor, until_caught_up=True))
    assert first_two + rest == list(cluster.results("shop/1"))
    late = list(cluster.subscribe("shop/*", after=every.cursor, until_caught_up=True))
    assert [result for result in early + late if result.query == "shop/2"] == list(cluster.results("shop/2"))
    assert cluster.results("shop/1", start=BEGINNING + timedelta(minutes=8))[0].time.minute == 8

    cluster.pause("shop/*")
    assert [query.state for query in cluster.queries("shop/")] == ["paused", "paused"]
    with pytest.raises(gridtide.Error, match="is paused"):
        cluster.result("shop/1")
    cluster.remove("shop/*")
    with pytest.raises(gridtide.Error) as raised:
        cluster.subscribe("shop/1")
    assert raised.value.code == "NOT_FOUND"


def test_another_thread_may_close_a_subscription_that_brings_its_query(cluster):
    cluster.publish("tied", orders([0]))
    subscription = cluster.subscribe(query="SELECT count(*) AS n FROM tied [RANGE 1h]")
    cluster.publish("tied", orders([1]))
    assert next(result for result in subscription if result.rows == [{"n": 2}])
    threading.Timer(0.1, subscription.close).start()
    assert list(subscription) == []


def test_tables(cluster):
    table = cluster.put_table("shops", pandas.DataFrame({"id": ["00"], "geometry": ["POINT (26.7 58.4)"]}))
    assert (table.rows, table.has_shapes) == (1, True) and cluster.tables() == [table]
    cluster.remove_table("shops")
    assert cluster.tables() == []


def test_a_wrong_address_is_named_soon():
    with pytest.raises(gridtide.Error, match="127.0.0.1:1") as raised:
        gridtide.connect("127.0.0.1:1")
    assert raised.value.code == "UNAVAILABLE"


def test_with_tls_nothing_is_lost_or_repeated_when_the_coordinator_dies_and_users_keep_to_their_place(tmp_path):
    credentials = tmp_path / "credentials"
    command("credentials", "init", credentials, "node")
    token = (credentials / "tokens/admin.token").read_text()
    rows = orders(range(12_000))
    with started(tmp_path / "cluster", "--coordinators", "3", "--credentials", credentials / "nodes/node") as running:
        cluster = gridtide.connect(running.first_server, ca=credentials / "ca.pem", token=token)
        cluster.publish("orders", pandas.DataFrame(rows[:200]))
        ann = gridtide.connect(
            running.first_server, ca=credentials / "ca.pem", token=cluster.add_user("ann", max_queries=2)
        )
        with pytest.raises(gridtide.Error) as raised:
            ann.register("sales", SALES.format("orders"))
        assert raised.value.code == "PERMISSION_DENIED"
        ann.register("ann/sales", SALES.format("orders"), start="start")
        assert [(user.name, user.queries) for user in cluster.users()] == [("ann", 1)]
        subscription = ann.subscribe("ann/sales", start="start")

        def dying_halfway():
            yield from rows[200:6000]
            running.kill(running.first_server)
            yield from rows[6000:]

        assert cluster.publish("orders", dying_halfway(), end=True).rejected == 0
        expected = gridtide.run(SALES.format("orders"), {"orders": rows}, name="ann/sales")
        assert list(itertools.islice(subscription, len(expected))) == list(expected)
        cluster.remove_users("ann")
        assert list(cluster.users()) == []

//! Text as people have it, read by its own columns.

use crate::input::{KnownColumns, ReadOptions, read_bytes};
use gridtide_model::{EventBatch, StreamColumns};

struct Outcome {
    /// As `--columns` has them, with a `*` at the time column.
    columns: String,
    /// Each event's values that are not NULL, in the order of the columns.
    rows: Vec<String>,
    rejected: Vec<String>,
}

fn read_with(text: &str, given: StreamColumns) -> Result<Outcome, String> {
    let options = ReadOptions {
        columns: KnownColumns::new(given),
        ..ReadOptions::default()
    };
    let mut events = EventBatch::default();
    let mut rejected = Vec::new();
    for chunk in read_bytes(text.as_bytes(), &options).map_err(|error| error.to_string())? {
        let chunk = chunk.map_err(|error| error.to_string())?;
        events.extend_from(&chunk.events, 0..chunk.events.len());
        rejected.extend(
            chunk
                .unreadable
                .iter()
                .map(|row| format!("{}: {}", row.place.line, row.reason)),
        );
    }
    let known = options.columns.now();
    let columns = known.list.iter().map(|column| {
        let mark = if known.time.as_ref() == Some(&column.name) {
            "*"
        } else {
            ""
        };
        format!(
            "{mark}{} {}",
            column.name,
            column.kind.map_or("?".to_owned(), |kind| kind.to_string())
        )
    });
    let row = |row: usize| {
        let values = known
            .list
            .iter()
            .filter_map(|column| events.column(&column.name)?.get(row));
        values.map(|value| value.to_string()).collect::<Vec<_>>().join("|")
    };
    Ok(Outcome {
        columns: columns.collect::<Vec<_>>().join(", "),
        rows: (0..events.len()).map(row).collect(),
        rejected,
    })
}

fn read(text: &str) -> Outcome {
    read_with(text, StreamColumns::default()).unwrap()
}

#[test]
fn every_way_of_saving_a_table_gives_the_same_events() {
    for text in [
        "at,zip,price,paid\n2024-01-13T08:00:00Z,01234,1234.5,true\n2024-01-13T08:00:01Z,99999,,false",
        "\u{feff}Orders, by hand\r\n\r\n\"at\" ; zip;price;paid;\r\n13.01.2024 08:00;01234;1.234,50;TRUE;\r\n13.01.2024 08:00:01;99999;NA;FALSE;\r\n",
        "Orders,,,\nat,zip,price,paid\n1/13/24 8:00 AM,01234,\"$1,234.50\",True\nat,zip,price,paid\n1/13/24 8:00:01 AM,99999,NULL,False\n,,,\n",
        "at\tzip\tprice\tpaid\n1705132800\t01234\t1.2345e3\ttrue\n1705132801000\t99999\t\\N\tfalse\n",
        r#"{"at": "2024-01-13 09:00:00+01:00", "zip": "01234", "price": 1234.50, "paid": true}

           {"paid": false, "AT": "2024-01-13T08:00:01Z", "zip": 99999, "price": null}"#,
    ] {
        let outcome = read(text);
        assert_eq!(
            outcome.columns, "*at timestamp, zip text, price number, paid boolean",
            "{text}"
        );
        assert_eq!(
            outcome.rows,
            [
                "2024-01-13T08:00:00Z|01234|1234.5|true",
                "2024-01-13T08:00:01Z|99999|false"
            ],
            "{text}"
        );
        assert_eq!(outcome.rejected, [""; 0], "{text}");
    }
}

#[test]
fn semicolons_make_a_comma_before_three_digits_the_decimal_mark() {
    let outcome = read("at;lon;lat\n2025-03-03 09:20:05;13,409;52,520\n");
    assert_eq!(outcome.rows, ["2025-03-03T09:20:05Z|13.409|52.52"]);
}

#[test]
fn a_header_with_a_nameless_column_is_found_above_rows_of_text() {
    for time in ["1705132800", "2024-01-13"] {
        let outcome = read(&format!(",ts,a,b,c,d\n0,{time},w,x,y,z\n"));
        assert!(
            outcome
                .columns
                .ends_with("*ts timestamp, a text, b text, c text, d text")
        );
    }
}

#[test]
fn a_stray_value_rejects_its_row_and_a_mixed_column_is_text() {
    let line = |n: usize| {
        format!(
            "2024-01-01 08:00,{},{},10.0.100.200\n",
            if n == 2 { "free" } else { "7" },
            ["7", "A7"][n % 2]
        )
    };
    let outcome = read(&format!(
        "at,price,code,host\n{},1,2,3\n",
        (0..20).map(line).collect::<String>()
    ));
    assert_eq!(outcome.columns, "*at timestamp, price number, code text, host text");
    assert_eq!(
        outcome.rejected,
        [
            "4: price \"free\" is not a number below 10^18",
            "22: its time, at, is missing"
        ]
    );
    assert_eq!(outcome.rows.len(), 19);
}

#[test]
fn nested_members_have_dotted_names_and_keep_their_digits() {
    let outcome = read(
        r#"{"at":"2024-01-01T08:00:00Z","to":null,"id":12345678901234567890,"tags":["a"],"later":null}
{"at":"2024-01-01T08:00:00Z","to":{"x":123456789012345678.123456789,"n\u00e9":{"s":""}}}
"#,
    );
    assert_eq!(
        outcome.columns,
        "*at timestamp, id text, tags text, later ?, to.x number, to.né.s text"
    );
    assert_eq!(
        outcome.rows,
        [
            "2024-01-01T08:00:00Z|12345678901234567890|[\"a\"]",
            "2024-01-01T08:00:00Z|123456789012345678.123456789|"
        ]
    );
}

#[test]
fn a_column_that_appears_after_the_first_block_is_added() {
    let early = r#"{"at":"2024-01-01T08:00:00Z","tip":null}"#.to_owned() + "\n";
    let outcome = read(&(early.repeat(40_000) + r#"{"at":"2024-01-01T08:00:00Z","tip":2,"new":"x"}"#));
    assert_eq!(outcome.columns, "*at timestamp, tip number, new text");
    assert_eq!(
        outcome.rows[39_999..],
        ["2024-01-01T08:00:00Z", "2024-01-01T08:00:00Z|2|x"]
    );
}

#[test]
fn a_row_past_a_limit_is_rejected_and_adds_no_column() {
    let row = |rest: String| format!("{{\"at\":\"2024-01-01T08:00:00Z\",{rest}}}\n");
    let text = [
        row((0..1001).map(|n| format!("\"c{n}\":1")).collect::<Vec<_>>().join(",")),
        row(format!("\"{}\":1", "n".repeat(256))),
        row(format!("\"s\":\"{}\"", "x".repeat(65_536))),
        row("\"d\":{".repeat(100_000) + &"}".repeat(100_000)),
        row("\"s\":\"fine\"".to_owned()),
    ];
    let outcome = read(&text.concat());
    assert_eq!(outcome.columns, "*at timestamp, s text");
    assert_eq!(outcome.rows.len(), 1);
    for (reason, limit) in outcome
        .rejected
        .iter()
        .zip(["1000 columns", "255 bytes", "65535 bytes", "16 deep"])
    {
        assert!(reason.contains(limit), "{reason}");
    }
}

#[test]
fn the_time_column_is_never_guessed() {
    let two = "from,to,n\n2024-01-01 08:00,2024-01-01 09:00,07\n";
    let problem = |text: &str, given| read_with(text, given).err().unwrap();
    let timed_by = |time: &str, list: &str| {
        let mut columns = StreamColumns::default();
        let list = StreamColumns::parse_list(list).unwrap();
        columns
            .merge(&StreamColumns {
                list,
                time: Some(time.to_owned()),
                is_own: true,
            })
            .unwrap();
        columns
    };
    assert!(problem(two, StreamColumns::default()).contains("date and time: from, to; choose"));
    assert!(problem("id,n\n1705132800,2\n", StreamColumns::default()).contains("no column holds a date and time"));
    assert!(problem("at,n\n", StreamColumns::default()).contains("it has no rows"));
    assert!(problem(two, timed_by("at", "")).contains("no column \"at\""));
    assert_eq!(
        read_with(two, timed_by("TO", "n number")).unwrap().columns,
        "n number, *TO timestamp, from timestamp"
    );
    let without_header = read_with("5,2024-01-01 08:00\n", timed_by("at", "n number")).unwrap();
    assert_eq!(without_header.rows, ["5|2024-01-01T08:00:00Z"]);
}

#[test]
fn a_trips_other_columns_come_along_and_never_cost_the_trip() {
    let outcome = read(
        "VendorID,dropoff_datetime,pickup_zone,dropoff_zone,note\n1,2024-01-01 08:00,1,2,a\n\n2,2024-01-01 08:00,1,2,\nx,2024-01-01 08:00,1,2,c\n",
    );
    assert_eq!(
        outcome.columns,
        "VendorID number, note text, pickup_zone_as_text text, dropoff_zone_as_text text"
    );
    assert_eq!(outcome.rows, ["1|a", "2", "c"]);
    let nearly = read_with(
        "dropoff_datetime,pickup_zone,fare_amount\n2024-01-01 08:00,1,2\n",
        StreamColumns::default(),
    );
    assert!(nearly.err().unwrap().contains("--column dropoff_zone=NAME"));
}

//! What each type of queue and exchange on a real RabbitMQ 4 asks of those who read it.

use crate::observers::wait_for_connector;
use crate::rabbit::subscription;
use crate::rest::start;
use gridtide_peers::{Amqp, BasicProperties, ExchangeKind, Rabbit, Receiver};
use gridtide_testkit::{Cluster, Signal, memory_mb, signal, wait_for};
use serde_json::Value;
use std::ops::Range;

/// The message has no id, so nothing but its broker and its binding keep it from counting twice.
fn numbered(number: u64) -> (BasicProperties, String) {
    (
        BasicProperties::default().with_timestamp(1000 + number),
        format!("<a:s> <a:p> {number} ."),
    )
}

fn publish(amqp: &Amqp, queue: &str, numbers: Range<u64>) {
    amqp.publish("", queue, numbers.map(numbered));
}

/// Binds a stream, and registers a query of the same name that gives each event's number. Returns the binding's id.
fn bind(cluster: &Cluster, name: &str, flags: &[&str]) -> String {
    let query = format!("SELECT ?o FROM STREAM <{name}> [ELEMENTS 1] {{ ?s <a:p> ?o }}");
    cluster.cli.ok(&["query", "add", name, &query]);
    cluster.cli.ok(&[&["stream", "bind", name], flags].concat())
}

fn bind_queue(cluster: &Cluster, name: &str) -> String {
    bind(cluster, name, &["--queue", name, "--time", "timestamp"])
}

/// Waits until the stream has judged as many events as there are numbers. They must be those, in order.
#[track_caller]
fn assert_fed(cluster: &Cluster, name: &str, numbers: impl IntoIterator<Item = u64>) {
    let expected: Vec<u64> = numbers.into_iter().collect();
    let stream = wait_for(&format!("{} events in {name}", expected.len()), || {
        let stream = cluster.cli.json(&["stream", "show", name]);
        let judged = stream["accepted"].as_u64()? + stream["rejected"]["late"].as_u64()?;
        (judged >= expected.len() as u64).then_some(stream)
    });
    assert_eq!(stream["rejected"]["late"], 0, "{stream}");
    let number = |line: &str| -> u64 {
        line.parse::<Value>().unwrap()["rows"][0]["o"]["value"]
            .as_str()
            .unwrap()
            .parse()
            .unwrap()
    };
    assert_eq!(
        cluster.results(name, "jsonl").lines().map(number).collect::<Vec<_>>(),
        expected
    );
}

#[track_caller]
pub fn wait_for_error(cluster: &Cluster, id: &str, state: &str, error: &str) {
    wait_for_connector(cluster, id, |shown| {
        shown["state"] == state && shown["last_error"].as_str().is_some_and(|last| last.contains(error))
    });
}

#[test]
#[ignore = "needs RabbitMQ"]
fn auto_delete_and_quorum_queues_lose_nothing_to_a_backlog_or_an_outage() {
    let rabbit = Rabbit::start();
    let ((mut cluster, _), amqp) = (start(&["--broker", &rabbit.url()]), rabbit.connect());
    amqp.declare_auto_delete("brief");
    // This one drops a message that is given back even once.
    amqp.declare_typed("strict", "quorum", &[("x-delivery-limit", 0)]);
    // This one takes its messages back during the outage, and drops those that it gets back a second time.
    amqp.declare_typed(
        "hasty",
        "quorum",
        &[("x-delivery-limit", 1), ("x-consumer-timeout", 8000)],
    );
    let queues = ["brief", "strict", "hasty"];
    let bindings = queues.map(|queue| {
        publish(&amqp, queue, 0..500);
        let binding = bind_queue(&cluster, queue);
        assert_fed(&cluster, queue, 0..500);
        wait_for_connector(&cluster, &binding, |shown| shown["messages"] == 500);
        binding
    });

    let ingests = cluster.of_role("ingest");
    for ingest in &ingests {
        cluster.kill(ingest);
    }
    for queue in queues {
        publish(&amqp, queue, 500..2000);
    }
    wait_for_error(&cluster, &bindings[0], "retrying", "takes no events");
    wait_for("the broker to lose patience", || {
        (amqp.depth("hasty") == Some(1500)).then_some(())
    });
    // The error is renewed every 5 s, so this outlasts the 10 s after which other calls give up.
    for _ in 0..2 {
        let before = cluster.cli.json(&["connector", "show", bindings[0].trim()])["last_error_at"].take();
        wait_for_connector(&cluster, &bindings[0], |shown| shown["last_error_at"] != before);
    }
    assert_eq!(amqp.consumers("hasty"), Some(0));
    cluster.revive(&ingests);
    for (queue, binding) in queues.into_iter().zip(&bindings) {
        assert_fed(&cluster, queue, 0..2000);
        wait_for_connector(&cluster, binding, |shown| shown["state"] == "running");
    }
}

#[test]
#[ignore = "needs RabbitMQ"]
fn a_quorum_queue_has_one_consumer_at_a_time_and_gives_messages_whose_ids_are_not_text() {
    let rabbit = Rabbit::start();
    let ((cluster, _), amqp) = (
        start(&["--coordinators", "3", "--broker", &rabbit.url()]),
        rabbit.connect(),
    );
    amqp.declare_typed("q", "quorum", &[]);
    amqp.bind("q", "amq.fanout", "");
    let (properties, body) = numbered(7);
    let odd = (
        properties
            .with_message_id(Rabbit::NOT_TEXT.into())
            .with_type(Rabbit::NOT_TEXT.into()),
        body,
    );
    publish(&amqp, "q", 0..7);
    // The second is a repeat, which shows that the id still counts.
    rabbit
        .connect_garbling()
        .publish("amq.fanout", Rabbit::NOT_TEXT, [odd.clone(), odd]);
    publish(&amqp, "q", 8..20);
    let binding = bind_queue(&cluster, "q");
    assert_fed(&cluster, "q", 0..20);

    let intruder = amqp.consume("q");
    wait_for_error(&cluster, &binding, "retrying", "has another consumer");
    drop(intruder);
    wait_for_connector(&cluster, &binding, |shown| shown["state"] == "running");

    // The frozen leader is given the first messages, and the new one must not begin with the others.
    let leader = cluster.busy("coordinator");
    signal(leader.pid, Signal::STOP);
    publish(&amqp, "q", 20..1500);
    wait_for("the queue to be drained", || (amqp.depth("q") == Some(0)).then_some(()));
    signal(leader.pid, Signal::CONT);
    assert_fed(&cluster, "q", 0..1500);
}

#[test]
#[ignore = "needs RabbitMQ"]
fn a_stream_queue_is_read_from_its_start_and_each_message_once() {
    let mut rabbit = Rabbit::start();
    let ((mut cluster, _), mut amqp) = (
        start(&["--coordinators", "3", "--broker", &rabbit.url()]),
        rabbit.connect(),
    );
    amqp.declare_typed("log", "stream", &[]);
    publish(&amqp, "log", 0..100);
    amqp.publish("", "log", [(BasicProperties::default(), "neither RDF nor trips")]);
    let binding = bind_queue(&cluster, "log");
    assert_fed(&cluster, "log", 0..100);
    wait_for_error(&cluster, &binding, "running", "the message at offset 100 was rejected");

    // The leader dies with a backlog under way, and with counts that are not recorded yet.
    let leader = cluster.busy("coordinator");
    signal(leader.pid, Signal::STOP);
    publish(&amqp, "log", 100..3000);
    signal(leader.pid, Signal::CONT);
    wait_for("the stream to move on", || (cluster.position() > 100).then_some(()));
    cluster.kill(&leader);
    assert_fed(&cluster, "log", 0..3000);

    cluster.stop();
    publish(&amqp, "log", 3000..3100);
    cluster.launch();
    assert_fed(&cluster, "log", 0..3100);
    rabbit.stop(Signal::TERM);
    rabbit.launch();
    amqp = rabbit.connect();
    publish(&amqp, "log", 3100..3200);
    assert_fed(&cluster, "log", 0..3200);

    // A queue that is made again begins at offset 0. First it is shorter than the one before, and then longer.
    for numbers in [3200..3210, 3210..3250] {
        cluster.stop();
        amqp.delete("log");
        amqp.declare_typed("log", "stream", &[]);
        publish(&amqp, "log", numbers.clone());
        cluster.launch();
        assert_fed(&cluster, "log", 0..numbers.end);
        wait_for_error(&cluster, &binding, "running", "is read from its start");
    }
}

#[test]
#[ignore = "needs RabbitMQ"]
fn a_binding_shows_when_its_exchange_cannot_reach_it_and_hears_one_that_is_made_again() {
    let rabbit = Rabbit::start();
    let ((cluster, _), amqp) = (start(&["--broker", &rabbit.url()]), rabbit.connect());
    let show = |id: &str| cluster.cli.json(&["connector", "show", id.trim()]);
    amqp.declare_exchange("news", ExchangeKind::Topic);
    let binding = bind(&cluster, "news", &["--exchange", "news", "--time", "timestamp"]);
    assert!(show(&binding)["state"] == "running" && show(&binding)["last_error"].is_null());
    amqp.publish("news", "a.b", [numbered(0)]);

    // However briefly it was gone, the binding says that it may have missed something.
    amqp.delete_exchange("news");
    amqp.declare_exchange("news", ExchangeKind::Topic);
    wait_for_error(&cluster, &binding, "running", "was bound anew");
    amqp.publish("news", "a.b", [numbered(1)]);
    amqp.delete_exchange("news");
    wait_for_error(&cluster, &binding, "retrying", "no exchange 'news'");
    amqp.declare_exchange("news", ExchangeKind::Direct);
    wait_for_error(&cluster, &binding, "retrying", "is direct");
    amqp.delete_exchange("news");
    amqp.declare_exchange("news", ExchangeKind::Fanout);
    wait_for_error(&cluster, &binding, "running", "was bound anew");
    amqp.publish("news", "", [numbered(2)]);
    assert_fed(&cluster, "news", 0..3);

    let own = format!(
        "gridtide.{}.{}",
        cluster.status()["cluster"].as_str().unwrap(),
        binding.trim()
    );
    assert!(amqp.has_exchange(&own));
    cluster.cli.ok(&["connector", "remove", binding.trim()]);
    wait_for("what it made to go", || {
        (!amqp.has_exchange(&own) && amqp.depth(&own).is_none()).then_some(())
    });

    let deaf = bind(&cluster, "deaf", &["--exchange", "amq.direct"]);
    assert!(show(&deaf)["state"] == "retrying" && show(&deaf)["last_error"].as_str().unwrap().contains("is direct"));
    let keyed = bind(&cluster, "keyed", &["--exchange", "amq.direct", "--routing-key", "a.b"]);
    assert_eq!(show(&keyed)["state"], "running");
}

#[test]
#[ignore = "needs RabbitMQ"]
fn a_subscription_loses_and_repeats_nothing_while_its_callback_outlasts_the_consumer_timeout() {
    let (rabbit, receiver) = (Rabbit::start(), Receiver::start());
    let ((cluster, http), amqp) = (start(&["--broker", &rabbit.url()]), rabbit.connect());
    amqp.declare_typed(
        "jobs",
        "quorum",
        &[("x-delivery-limit", 1), ("x-consumer-timeout", 3000)],
    );
    amqp.declare_typed("log", "stream", &[("x-consumer-timeout", 3000)]);
    let queues = ["jobs", "log"];
    for queue in queues {
        let (path, route) = (format!("/{queue}"), format!("/subscribe/q/{queue}"));
        assert_eq!(
            http.post(&route, subscription("subscribe", &receiver.url(&path), "", &[]))
                .status,
            204
        );
        receiver.answer(&path, 500);
        publish(&amqp, queue, 0..20);
    }
    wait_for("the first delivery", || (amqp.depth("jobs") == Some(4)).then_some(()));
    wait_for("the broker to lose patience", || {
        (amqp.depth("jobs") == Some(20)).then_some(())
    });
    // Two more attempts on the callback come and go.
    for _ in 0..2 {
        let before = cluster.cli.json(&["connector", "show", "1"])["last_error_at"].take();
        wait_for_connector(&cluster, "1", |shown| shown["last_error_at"] != before);
        assert_eq!((amqp.consumers("jobs"), amqp.depth("jobs")), (Some(0), Some(20)));
    }
    for queue in queues {
        receiver.answer(&format!("/{queue}"), 200);
    }
    for queue in queues {
        let bodies = receiver
            .wait_for(&format!("/{queue}"), 20)
            .into_iter()
            .map(|post| post.body);
        assert_eq!(
            bodies.collect::<Vec<_>>(),
            (0..20).map(|number| numbered(number).1).collect::<Vec<_>>(),
            "{queue}"
        );
    }
}

#[test]
#[ignore = "needs RabbitMQ"]
fn large_messages_stay_on_the_broker_while_the_stream_takes_none() {
    let rabbit = Rabbit::start();
    let ((mut cluster, _), amqp) = (start(&["--broker", &rabbit.url()]), rabbit.connect());
    amqp.declare_auto_delete("large");
    let binding = bind_queue(&cluster, "large");
    let ingests = cluster.of_role("ingest");
    for ingest in &ingests {
        cluster.kill(ingest);
    }
    // Every one is a batch of its own, and together they are 400 MB.
    let padding = format!("\n#{}", "x".repeat(4_000_000));
    for (properties, body) in (0..100).map(numbered) {
        amqp.publish("", "large", [(properties, body + &padding)]);
    }
    wait_for_error(&cluster, &binding, "retrying", "takes no events");
    let peak = memory_mb(cluster.busy("coordinator").pid, "VmHWM").unwrap();
    assert!(peak < 250.0, "the coordinator has had {peak} MB");
    cluster.revive(&ingests);
    assert_fed(&cluster, "large", 0..100);
}

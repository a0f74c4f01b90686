//! What logs hold and nodes exchange. The first byte of an input says what the rest is read as.

use gridtide_cells::{Change, QueryResult, Router, Updates};
use gridtide_consensus::{LogFolder, LogStore, Replica, ReplicaSettings, StateMachine};
use gridtide_ingest::stream::{LogReader, StreamMachine};
use gridtide_model::{EntryIndex, EventBatch};
use gridtide_plans::Plan;
use gridtide_proto::internal::record::Kind;
use gridtide_proto::internal::{Batch, GraphVersion, Record};
use gridtide_rdf::Table;
use gridtide_rdf::statics::{self, StaticGraph};
use gridtide_storage::{Disk, MemoryDisk};
use gridtide_testkit::graphs;
use gridtide_testkit::random::{self, Pcg64, SeedableRng};
use prost::Message;
use std::sync::{Arc, LazyLock};

const MAX_EVENTS: usize = 200;

static PLAN: LazyLock<Arc<Plan>> = LazyLock::new(|| {
    Plan::parse("SELECT ?s (MAX(?o) AS ?m) FROM STREAM <a> [RANGE 9ms STEP 4ms] FROM STREAM <a> [TRIPLES 3] { ?s ?p ?o } GROUP BY ?s").expect("it is valid")
});

fn blank_log() -> (LogFolder, Arc<dyn Disk>) {
    let node: Arc<dyn Disk> = Arc::new(MemoryDisk::default());
    (
        LogFolder::new(&node, "log"),
        node.subfolder("log").expect("the disk works"),
    )
}

/// The files of a small log, by name.
static FILES: LazyLock<Vec<(String, Vec<u8>)>> = LazyLock::new(|| {
    let ((folder, disk), mut machine) = (blank_log(), StreamMachine::new("a"));
    let settings = ReplicaSettings {
        id: 1,
        election_ticks: 8,
        segment_bytes: 1 << 20,
        seed: 1,
    };
    let mut replica = Replica::found(folder, settings, &[1], &mut machine).expect("the disk is blank");
    for _ in 0..40 {
        replica.tick();
        if replica.log().last_index() < 4 {
            replica.propose(record(&batches()[0], 0));
        }
        replica.advance(&mut machine).expect("the disk works");
    }
    disk.list()
        .expect("the disk works")
        .into_iter()
        .map(|name| (name.clone(), disk.read(&name).expect("it was listed")))
        .collect()
});

fn batches() -> [Vec<u8>; 2] {
    let rng = &mut Pcg64::seed_from_u64(1);
    [
        graphs::events(rng, 3).iter().map(graphs::packed).collect(),
        EventBatch::of_trips(random::trips(rng, 3)),
    ]
    .map(|batch| batch.pack())
}

fn record(packed: &[u8], boundary: i32) -> Vec<u8> {
    let batch = Batch {
        events: packed.to_vec().into(),
        boundary,
        ..Batch::default()
    };
    Record {
        wall: 1 << 41,
        kind: Some(Kind::Batch(batch)),
        restart_point: false,
    }
    .encode_to_vec()
}

pub fn seeds() -> Vec<Vec<u8>> {
    let table = Table {
        width: 2,
        terms: vec!["<a:b", "#integer 1"],
        cells: vec![1, 0, 2, 1],
        counts: vec![1, -2],
    }
    .encode();
    let graph = GraphVersion::from(graphs::version(&graphs::triples(&mut Pcg64::seed_from_u64(1), 4))).encode_to_vec();
    let messages = [
        table,
        graph,
        Updates::default().pack(),
        Change::pack(&[]),
        QueryResult::pack(&[&QueryResult::default()]),
    ];
    let files = FILES.iter().zip(2..).map(|((_, bytes), kind)| (kind, bytes.clone()));
    let all = batches()
        .map(|batch| (0, batch))
        .into_iter()
        .chain(messages.map(|message| (1, message)))
        .chain(files);
    all.map(|(kind, bytes)| [&[kind][..], &bytes].concat()).collect()
}

pub fn check(data: &[u8]) -> bool {
    match data {
        [0, packed @ ..] => check_batch(packed),
        [1, message @ ..] => {
            let graph = GraphVersion::decode(message).is_ok_and(|version| {
                statics::unpack(&StaticGraph {
                    versions: vec![version.into()],
                })
                .is_ok()
            });
            let table = Table::decode(message).is_ok_and(|table| {
                table
                    .counted()
                    .take(MAX_EVENTS)
                    .flat_map(|(row, _)| row)
                    .filter_map(|cell| table.term(*cell))
                    .count()
                    > 0
            });
            graph
                | table
                | Updates::unpack(message).is_ok()
                | Change::unpack(message).is_ok()
                | QueryResult::unpack(message).is_ok()
        }
        [kind, file @ ..] => check_log(usize::from(*kind - 2), file),
        [] => false,
    }
}

/// A producer may send any bytes. They are logged before they are read, so nothing downstream may choke on them.
fn check_batch(packed: &[u8]) -> bool {
    let Ok(batch) = EventBatch::unpack(packed, MAX_EVENTS) else {
        return false;
    };
    let mut machine = StreamMachine::new("a");
    machine.apply(2, record(packed, 0).into()).expect("the record is sound");
    let state = (machine.snapshot().finish)().expect("a stream's snapshot writes no file");
    StreamMachine::new("a")
        .restore(2, state.into())
        .expect("a snapshot can be restored");
    let mut admission = gridtide_model::Admission::new(machine.settings());
    admission.admit_derived(
        &batch
            .events()
            .filter(|event| event.time != gridtide_model::Millis::NEVER)
            .collect(),
    );
    let events = admission.take().events;
    let mut router = Router::new(
        &gridtide_language::parse_query("areas").expect("it is valid"),
        [0; _],
        1,
    );
    let mut round = router.new_round();
    router.route(&events, Default::default(), 0..events.len(), &mut round);
    crate::queries::run(&PLAN, &events, 2);
    true
}

/// A log in which one file is `content` gives an error, or records that can be applied.
fn check_log(file: usize, content: &[u8]) -> bool {
    let (folder, disk) = blank_log();
    for (index, (name, own)) in FILES.iter().enumerate() {
        disk.write(name, if index == file % FILES.len() { content } else { own })
            .expect("the disk works");
    }
    let read = || {
        let log = LogStore::read(folder, u64::MAX).ok().filter(|log| !log.is_blank())?;
        let last = EntryIndex(log.last_index());
        let mut reader = LogReader::new(&log, EntryIndex(log.first_index()).previous()).ok()?;
        while reader.index() < last {
            reader.read(&log, last).ok()?;
        }
        Some(())
    };
    read().is_some()
}

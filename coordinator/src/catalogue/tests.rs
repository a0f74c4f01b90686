//! Scripts of commands for the catalogue's state machine, and what holds after each.

use super::{CatalogueMachine, Outcome, TemplateForm, enrol};
use crate::registry::RegisteredQuery;
use gridtide_consensus::StateMachine;
use gridtide_model::{BarrierId, BindingId, QueryId};
use gridtide_proto::internal::command::Kind;
use gridtide_proto::internal::{Command, Definitions, Member, Names, QueryEntry};
use gridtide_proto::v1::QueryDefinition;
use prost::Message;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;
use tonic::Code;

const OPEN: u64 = BarrierId::END.0;
const GRAPH_QUERY: &str = "SELECT * FROM STREAM <s> [RANGE 1s] { <e:1> <e:p> ?x }";
const LONGER_GRAPH_QUERY: &str = "SELECT * FROM STREAM <s> [RANGE 2s] { <e:1> <e:p> ?x }";

/// A catalogue whose commands get the log indexes 1, 2, 3…
#[derive(Default)]
struct Script {
    machine: CatalogueMachine,
    last_index: u64,
}

impl Script {
    fn apply(&mut self, kind: Kind) -> Outcome {
        self.last_index += 1;
        let command = Command { kind: Some(kind) }.encode_to_vec();
        self.machine.apply(self.last_index, command.into()).unwrap();
        let (_, outcome) = self.machine.outcomes.pop().unwrap();
        outcome
    }

    fn query(&self, name: &str) -> RegisteredQuery {
        self.machine.registry.registered_query(name).unwrap()
    }

    fn text(&self, name: &str) -> String {
        self.machine.registry.text(self.query(name).current())
    }

    /// The entry of a query's present query group.
    fn group(&self, name: &str) -> &QueryEntry {
        let found = super::find_query(&self.machine.state, &self.machine.registry, name);
        found.unwrap().entry()
    }

    /// The barriers at which each of a query's memberships begins and ends.
    fn memberships(&self, name: &str) -> Vec<(u64, u64)> {
        let memberships = self.query(name).memberships.into_iter();
        memberships
            .map(|membership| (membership.from.0, membership.until.0))
            .collect()
    }
}

/// Queries by their names and texts.
pub(crate) fn definitions(queries: &[(&str, &str)]) -> Definitions {
    let queries = queries.iter().map(|&(name, text)| QueryDefinition {
        name: name.to_owned(),
        text: text.to_owned(),
    });
    Definitions {
        queries: queries.collect(),
    }
}

fn names(name: &str) -> Names {
    Names {
        names: vec![name.to_owned()],
    }
}

fn register(queries: &[(&str, &str)]) -> Kind {
    Kind::Register(definitions(queries))
}

fn replace(name: &str, text: &str) -> Kind {
    Kind::Replace(definitions(&[(name, text)]))
}

fn pause(name: &str) -> Kind {
    Kind::Pause(names(name))
}

fn resume(name: &str) -> Kind {
    Kind::Resume(names(name))
}

fn remove(name: &str) -> Kind {
    Kind::Remove(names(name))
}

#[test]
fn cell_queries_that_differ_in_k_share_a_query_group_and_equal_ones_a_binding() {
    let mut script = Script::default();
    let queries = [("a", "areas(k=3)"), ("b", "areas(k=5)"), ("c", "areas(k=3)")];
    script.apply(register(&queries)).unwrap();

    assert_eq!(Vec::from_iter(script.machine.state.queries.keys()), ["*family/1"]);
    assert_eq!(
        ["a", "b", "c"].map(|name| script.query(name).id),
        [2, 3, 4].map(QueryId)
    );
    assert_eq!(
        ["a", "b", "c"].map(|name| script.query(name).current().binding),
        [1, 2, 1].map(BindingId)
    );
    assert_eq!(script.text("b"), "areas(k=5)");
}

#[test]
fn a_registration_can_be_repeated_but_a_taken_name_refuses_the_whole_call() {
    let mut script = Script::default();
    script.apply(register(&[("b", "areas(k=3)")])).unwrap();
    script.apply(register(&[("b", "areas(k=3)")])).unwrap();
    assert_eq!(script.memberships("b"), [(1, OPEN)]);

    let refusal = script.apply(register(&[("a", "areas(k=3)"), ("b", "areas(k=5)")]));
    assert_eq!(refusal.unwrap_err().code(), Code::AlreadyExists);
    assert_eq!(script.machine.registry.len(), 1);
}

#[test]
fn a_query_group_runs_while_any_of_its_members_does() {
    let mut script = Script::default();
    script
        .apply(register(&[("a", "areas(k=3)"), ("b", "areas(k=5)")]))
        .unwrap();

    script.apply(pause("a")).unwrap();
    assert!(!script.group("a").paused);

    script.apply(pause("b")).unwrap();
    assert!(script.group("a").paused);

    script.apply(resume("a")).unwrap();
    assert!(!script.group("a").paused);
    assert_eq!(script.memberships("a"), [(1, 2), (4, OPEN)]);
    assert_eq!(script.memberships("b"), [(1, 3)]);
}

#[test]
fn a_replacement_can_move_a_query_to_another_query_group() {
    let mut script = Script::default();
    script.apply(register(&[("a", GRAPH_QUERY)])).unwrap();
    script.apply(replace("a", LONGER_GRAPH_QUERY)).unwrap();

    assert_eq!(script.text("a"), LONGER_GRAPH_QUERY);
    assert_eq!(script.memberships("a"), [(1, 2), (2, OPEN)]);
    assert_eq!(script.query("a").current().own_epoch, 1);
    // The first group stays for the query's old results.
    assert!(script.machine.state.queries["*family/1"].paused);
    assert!(!script.machine.state.queries["*family/3"].paused);
}

#[test]
fn a_paused_query_takes_a_new_text_and_stays_paused() {
    let mut script = Script::default();
    script.apply(register(&[("a", "areas(k=3)")])).unwrap();
    script.apply(pause("a")).unwrap();

    script.apply(replace("a", "areas(k=5)")).unwrap();
    assert_eq!(script.memberships("a"), [(1, 2), (3, 3)]);

    script.apply(resume("a")).unwrap();
    assert_eq!(script.memberships("a"), [(1, 2), (4, OPEN)]);
    assert_eq!(script.text("a"), "areas(k=5)");
}

#[test]
fn a_cell_query_cannot_be_replaced_by_a_graph_query() {
    let mut script = Script::default();
    script.apply(register(&[("a", "areas(k=3)")])).unwrap();

    let refusal = script.apply(replace("a", GRAPH_QUERY));
    assert_eq!(refusal.unwrap_err().code(), Code::FailedPrecondition);
    assert_eq!(script.text("a"), "areas(k=3)");
}

#[test]
fn a_query_group_and_a_released_stream_go_with_their_last_query() {
    let mut script = Script::default();
    let streams = script.apply(register(&[("a", "areas(k=3)"), ("b", "areas(k=5)")]));
    let stream = streams.unwrap().pop_first().unwrap();

    let refusal = script.apply(Kind::RemoveStream(stream.clone()));
    assert_eq!(refusal.unwrap_err().code(), Code::FailedPrecondition);

    script.apply(Kind::ReleaseStream(stream.clone())).unwrap();
    script.apply(remove("a")).unwrap();
    assert!(script.machine.state.streams.contains_key(&stream));

    script.apply(remove("b")).unwrap();
    assert!(script.machine.state.streams.is_empty());
    assert!(script.machine.state.queries.is_empty());
    assert_eq!(script.machine.registry.memory_after(&Default::default()), 0);
}

#[test]
fn a_forgotten_node_may_come_back_and_an_expelled_one_may_not() {
    let admit = |id| {
        Kind::Admit(Member {
            id,
            ..Member::default()
        })
    };
    let mut script = Script::default();
    for command in [admit(1), admit(2), Kind::Forget(1), Kind::Expel(2), admit(1), admit(2)] {
        script.apply(command).unwrap();
    }
    assert_eq!(Vec::from_iter(script.machine.state.members.keys()), [&1]);
}

/// All that a catalogue holds.
fn contents(machine: &CatalogueMachine) -> impl PartialEq + std::fmt::Debug + use<> {
    let records = machine
        .registry
        .disk_map()
        .scan(&[], &[], |key, value| (key.to_vec(), value));
    (machine.state.clone(), machine.registry.save(), Vec::from_iter(records))
}

/// A command for some of 40 queries: cell queries, and graph queries with two windows.
fn random_command(rng: &mut Pcg64) -> Kind {
    let number = rng.random_range(0..40);
    let name = format!("q{number}");
    let constant = rng.random_range(1..5);
    let text = match number % 3 {
        0 => format!("areas(k={constant})"),
        _ => [GRAPH_QUERY, LONGER_GRAPH_QUERY][rng.random_range(0..2)].replace("e:1", &format!("e:{constant}")),
    };
    match rng.random_range(0..6) {
        0 => pause(&name),
        1 => resume(&name),
        2 => remove(&name),
        3 => replace(&name, &text),
        _ => register(&[(&name, &text)]),
    }
}

#[test]
fn a_catalogue_that_is_saved_and_restored_goes_on_like_one_that_is_not() {
    let rng = &mut Pcg64::seed_from_u64(1);
    let mut plain = Script::default();
    let mut restored = Script::default();
    let mut accepted = 0;
    for _ in 0..1000 {
        let command = random_command(rng);
        let is_accepted = plain.apply(command.clone()).is_ok();
        assert_eq!(restored.apply(command).is_ok(), is_accepted);
        accepted += usize::from(is_accepted);
        if rng.random_bool(0.1) {
            let snapshot = (restored.machine.snapshot().finish)().unwrap();
            if rng.random() {
                restored.machine.restore(restored.last_index, snapshot.into()).unwrap();
            }
            restored.machine.tidy_runs().unwrap();
            assert_eq!(contents(&restored.machine), contents(&plain.machine));
        }
    }
    assert!(accepted > 400 && restored.machine.registry.disk_map().disk_bytes() > 0);

    // The last query takes the last record with it.
    let names = Vec::from_iter(restored.machine.registry.names("", "").map(|name| name.to_string()));
    restored.apply(Kind::Remove(Names { names })).unwrap();
    assert_eq!(
        restored.machine.registry.disk_map().scan(&[], &[], |_, _| ()).count(),
        0
    );
    assert_eq!(restored.machine.registry.counts, Default::default());
}

#[test]
fn an_abbreviated_enrolment_does_the_same_unless_its_template_has_gone() {
    let mut scripts = [Script::default(), Script::default()];
    for script in &mut scripts {
        script.apply(register(&[("a", GRAPH_QUERY)])).unwrap();
    }
    let [one, other] = &mut scripts;
    let query = QueryDefinition {
        name: "b".to_owned(),
        text: GRAPH_QUERY.replace("e:1", "e:2"),
    };
    let [full, short] = [TemplateForm::InFull, TemplateForm::ByIds].map(|form| {
        let queries = std::slice::from_ref(&query);
        enrol(queries, false, form, &one.machine.registry, &mut Default::default()).unwrap()
    });
    assert!(short.encoded_len() < full.encoded_len() / 2);
    one.apply(Kind::Enrol(full)).unwrap();
    other.apply(Kind::Enrol(short.clone())).unwrap();
    assert_eq!(contents(&one.machine), contents(&other.machine));

    other.apply(remove("a")).unwrap();
    other.apply(remove("b")).unwrap();
    assert_eq!(other.apply(Kind::Enrol(short)).unwrap_err().code(), Code::Aborted);
}

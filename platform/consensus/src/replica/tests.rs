use super::*;
use crate::SnapshotWork;
use gridtide_storage::MemoryDisk;
use std::sync::Arc;

const ELECTION_TICKS: usize = 40;

/// Takes one entry a step, and counts them.
#[derive(Default)]
struct SlowMachine {
    applied: usize,
}

impl StateMachine for SlowMachine {
    const APPLIED_BYTES_AT_ONCE: u64 = 1;

    fn apply(&mut self, _: u64, _: Bytes) -> std::result::Result<bool, String> {
        self.applied += 1;
        Ok(false)
    }

    fn snapshot(&mut self) -> SnapshotWork {
        SnapshotWork::done(Vec::new())
    }

    fn restore(&mut self, _: u64, _: Bytes) -> std::result::Result<(), String> {
        Ok(())
    }
}

fn founder(id: u64) -> (Replica, SlowMachine) {
    let settings = ReplicaSettings {
        id,
        election_ticks: ELECTION_TICKS,
        segment_bytes: 1 << 20,
        seed: 1,
    };
    let folder = LogFolder::new(&(Arc::new(MemoryDisk::default()) as _), "log");
    let mut machine = SlowMachine::default();
    let replica = Replica::found(folder, settings, &[1, 2, 3], &mut machine).unwrap();
    (replica, machine)
}

/// Ticks one member of the group, lets it do one piece of work, and delivers what it sends.
fn turn(group: &mut [(Replica, SlowMachine)], place: usize) {
    let (replica, machine) = &mut group[place];
    replica.tick();
    replica.advance(machine).unwrap();
    for message in Vec::from_iter(replica.take_messages()) {
        group[message.to as usize - 1].0.step(&message.bytes).unwrap();
    }
}

#[test]
fn a_leader_that_has_much_to_apply_keeps_the_lead() {
    let mut group = [1, 2, 3].map(founder);
    while !group[0].0.is_leading() {
        (0..3).for_each(|place| turn(&mut group, place));
    }
    let term = group[0].0.term();
    for _ in 0..20 {
        group[0].0.propose(vec![1]).unwrap();
    }
    while group[0].1.applied < 20 {
        let before = group[0].1.applied;
        turn(&mut group, 0);
        let applied = group[0].1.applied - before;
        assert!(applied <= 1);
        // Each entry takes the leader a third of an election timeout, in which the followers go on.
        for _ in 0..1 + applied * ELECTION_TICKS / 3 {
            turn(&mut group, 1);
            turn(&mut group, 2);
        }
        assert!(group.iter().all(|(replica, _)| replica.term() == term));
    }
}

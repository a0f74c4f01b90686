//! What goes wrong, and what an operator does meanwhile.

use crate::network::Congestion;
use crate::world::World;
use gridtide_proto::internal::command::Kind;
use gridtide_proto::internal::{Ownership, Ownerships};
use gridtide_proto::v1::Role;
use gridtide_storage::MemoryDisk;
use gridtide_testkit::random::{RngExt, pick};

/// Milliseconds.
pub const YEAR: i64 = 365 * 86_400_000;

#[derive(Clone)]
pub struct Chaos {
    /// Roles with three nodes, of which one may still lose its disk or be drained. A second could lose data.
    can_spare: Vec<Role>,
    /// Nodes whose disks are gone, for the operator to remove.
    lost: Vec<u64>,
    next_at: u64,
    /// Whether a worker's disk may fill up.
    pub fills_workers_disks: bool,
}

impl Chaos {
    pub fn new(world: &World) -> Chaos {
        let can_spare = [Role::Coordinator, Role::Ingest]
            .into_iter()
            .filter(|role| world.of_role(*role).len() >= 3)
            .collect();
        Chaos {
            can_spare,
            lost: Vec::new(),
            next_at: world.now,
            fills_workers_disks: true,
        }
    }

    pub fn step(&mut self, world: &mut World) {
        if world.now < self.next_at {
            return;
        }
        self.next_at = world.now + pick(&mut world.rng, &[5, 100, 600, 1500, 2500]);
        let machines = world.machines.len();
        let victim = choose_victim(world);
        let role = world.machines[victim].role;
        let id = world.machines[victim].id.0;
        let choice = world.rng.random_range(0..21);
        tracing::info!("{} ms: mishap {choice} on machine {victim}", world.now);
        match choice {
            0..3 => world.crash(victim),
            3 if world.rng.random_bool(0.3) => (0..machines).for_each(|machine| world.crash(machine)),
            3..6 if role == Role::Worker && !self.fills_workers_disks => world.crash(victim),
            3..6 => world.machines[victim].disk.fail_after(world.rng.random_range(0..12)),
            6 | 7 => world.machines[victim].frozen_until = world.now + pick(&mut world.rng, &[200, 900, 3000]),
            8..11 => {
                let (inward, outward) = pick(&mut world.rng, &[(true, true), (true, false), (false, true)]);
                for other in (0..machines).filter(|other| *other != victim) {
                    world.network.cuts.extend(
                        [inward.then_some((other, victim)), outward.then_some((victim, other))]
                            .into_iter()
                            .flatten(),
                    );
                }
            }
            11 => drop(world.network.cuts.insert((victim, world.rng.random_range(0..machines)))),
            12 | 13 => {
                world.network.loss = pick(&mut world.rng, &[0.0, 0.01, 0.1]);
                world.network.disorder = pick(&mut world.rng, &[0.0, 0.01, 0.1]);
                world.network.congestion = pick(&mut world.rng, &[Congestion::Never, Congestion::WhileDataIsUnderWay]);
            }
            14 if machines < 13 => {
                world.add(pick(&mut world.rng.clone(), &[Role::Worker, Role::Worker, role]));
                world.machines[machines].is_non_voting = role == Role::Coordinator && world.rng.random();
            }
            19 if world.rng.random() => hand_something_over(world),
            15 | 16 if role == Role::Worker || self.can_spare.contains(&role) => {
                self.take_away(world, victim, choice == 15)
            }
            17 => {
                if let Some(lost) = self.lost.pop().filter(|lost| *lost != id) {
                    world.ask(|core, reply, now| core.change(Kind::Expel(lost), reply, now));
                }
            }
            18 => world.step_clock(victim, pick(&mut world.rng.clone(), &[YEAR, -YEAR])),
            _ => world.network.cuts.clear(),
        }
    }

    fn take_away(&mut self, world: &mut World, victim: usize, wipe: bool) {
        let role = world.machines[victim].role;
        let id = world.machines[victim].id.0;
        self.can_spare.retain(|spared| *spared != role);
        if wipe {
            world.crash(victim);
            world.machines[victim].disk = MemoryDisk::default();
            self.lost.push(id);
        } else if role != Role::Worker || world.of_role(role)[0] != victim {
            world.ask(|core, reply, now| core.change(Kind::Drain(id), reply, now));
        }
    }
}

/// Has some coordinator take over some entry, as the leader would to even out their load.
fn hand_something_over(world: &mut World) {
    let successor = pick(&mut world.rng.clone(), &world.of_role(Role::Coordinator));
    let successor = world.machines[successor].id.0;
    let ownerships = world.look(|overview| Vec::from_iter(overview.ownerships().clone()));
    let Some(ownerships) = ownerships.filter(|ownerships| !ownerships.is_empty()) else {
        return;
    };
    let (entry, ownership) = pick(&mut world.rng, &ownerships);
    if ownership.owner != successor {
        let by_entry = [(entry, Ownership { successor, ..ownership })].into();
        world.ask(|core, reply, now| core.change(Kind::Own(Ownerships { by_entry }), reply, now));
    }
}

/// Leaders matter most.
fn choose_victim(world: &mut World) -> usize {
    let status = world.status().filter(|_| world.rng.random_bool(0.5));
    let leads = |index: &usize| {
        let name = world.machines[*index].id.name(world.machines[*index].role);
        status
            .as_ref()
            .is_none_or(|status| status.nodes.iter().any(|node| node.leader && node.id == name))
    };
    let candidates: Vec<usize> = (0..world.machines.len()).filter(leads).collect();
    pick(&mut world.rng, &candidates)
}

/// Ends all trouble.
pub fn mend(world: &mut World) {
    tracing::info!("{} ms: all is mended", world.now);
    world.network.cuts.clear();
    world.network.loss = 0.0;
    world.network.disorder = 0.0;
    for machine in &mut world.machines {
        machine.disk.fail_after(u32::MAX);
        machine.frozen_until = 0;
        machine.restart_at = (!machine.is_running()).then_some(world.now);
    }
}

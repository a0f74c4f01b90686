//! The troubled part of a run: mishaps, and perhaps a backup that is later restored.

use crate::chaos::{Chaos, mend};
use crate::clients::Clients;
use crate::world::World;
use gridtide_proto::v1::Role;
use gridtide_storage::MemoryDisk;
use gridtide_testkit::random::RngExt;

/// Milliseconds of trouble, and the most that recovery may take.
const TROUBLE: u64 = 16_000;
pub const RECOVERY: u64 = 120_000;

/// The folders of a stopped cluster, and what its users knew then.
struct Backup {
    disks: Vec<MemoryDisk>,
    clients: Clients,
    chaos: Chaos,
}

pub struct Trouble {
    pub chaos: Chaos,
    pub ends_at: u64,
    /// When the backup is taken and when it is restored, if this run has one.
    restore_times: Option<(u64, u64)>,
    backup: Option<Backup>,
}

impl Trouble {
    /// Fails the run if the trouble has been over for longer than a cluster may take to recover.
    pub fn check_deadline(&self, world: &mut World) {
        assert!(
            world.now < self.ends_at + RECOVERY,
            "the cluster does not recover: {:?}",
            world.status()
        );
    }

    pub fn new(world: &mut World) -> Trouble {
        let backup_at = world.now + 100 * world.rng.random_range(5..50);
        let restore_at = backup_at + 100 * world.rng.random_range(30..100);
        let restore_times = world.rng.random_bool(0.25).then_some((backup_at, restore_at));
        Trouble {
            chaos: Chaos::new(world),
            ends_at: world.now + TROUBLE,
            restore_times,
            backup: None,
        }
    }

    /// Tells whether the trouble goes on.
    pub fn step(&mut self, world: &mut World, clients: &mut Clients) -> bool {
        match self.restore_times {
            Some((backup_at, _)) if world.now == backup_at => self.back_up(world, clients),
            Some((_, restore_at)) if world.now == restore_at => self.restore(world, clients),
            _ if world.now < self.ends_at => self.chaos.step(world),
            _ if world.now == self.ends_at => mend(world),
            _ => {}
        }
        world.now < self.ends_at
    }

    fn back_up(&mut self, world: &mut World, clients: &Clients) {
        tracing::info!("{} ms: a backup is taken", world.now);
        world.stop_all();
        let disks = world.machines.iter().map(|machine| machine.disk.copy()).collect();
        self.backup = Some(Backup {
            disks,
            clients: clients.clone(),
            chaos: self.chaos.clone(),
        });
    }

    /// Workers keep their folders. Producers go on with other events than they did before.
    fn restore(&mut self, world: &mut World, clients: &mut Clients) {
        tracing::info!("{} ms: the backup is restored", world.now);
        world.stop_all();
        let backup = self.backup.take().expect("the backup comes first");
        let mut disks = backup.disks.into_iter();
        for machine in &mut world.machines {
            let disk = disks.next().unwrap_or_default();
            if machine.role != Role::Worker {
                machine.disk = disk;
            }
        }
        self.chaos = backup.chaos;
        *clients = backup.clients;
        for producer in &mut clients.producers {
            producer.change_course();
        }
    }
}

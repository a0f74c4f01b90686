//! The names and shapes of a stream's zones.

use super::atlas::{Atlas, Gazetteer, Region};
use gridtide_cells::regions::Geometry;
use gridtide_language::ZoneTable;
use gridtide_model::{Point, Settings};
use std::sync::Arc;

/// Where to look a stream's zones up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Zones {
    pub(super) setting: ZoneTable,
    atlas: Atlas,
}

impl Zones {
    /// None if the stream has not been given a table of zones.
    pub fn of(settings: &Settings, atlas: &Atlas) -> Option<Zones> {
        Some(Zones {
            // The setting was checked when it was made.
            setting: ZoneTable::parse(&settings.zones).ok()??,
            atlas: atlas.clone(),
        })
    }

    /// The name of a stream's table of zones, if it has one.
    pub fn table_of(settings: &Settings) -> Option<String> {
        Zones::of(settings, &Atlas::default()).map(|zones| zones.setting.table)
    }

    /// The zones as their table has them now.
    pub(crate) fn now(&self) -> Option<KnownZones> {
        let gazetteer = self
            .atlas
            .gazetteer(&self.setting.table, std::slice::from_ref(&self.setting.ids))?;
        let schema = gazetteer.table.schema();
        let names = self
            .setting
            .names(&schema)
            .and_then(|names| gazetteer.table.position(names));
        Some(KnownZones { gazetteer, names })
    }
}

/// Each method takes a zone's id as results spell it.
pub(crate) struct KnownZones {
    gazetteer: Arc<Gazetteer>,
    /// The index of the column of names.
    names: Option<usize>,
}

impl KnownZones {
    fn find(&self, id: &str) -> Option<&Region> {
        self.gazetteer.find([id].into_iter())
    }

    pub fn name(&self, id: &str) -> Option<String> {
        let name = &self.gazetteer.table.columns[self.names?].values[self.find(id)?.rows[0]];
        (!name.is_null()).then(|| name.to_string())
    }

    pub fn centre(&self, id: &str) -> Option<Point> {
        self.gazetteer.centre(self.find(id)?)
    }

    pub fn geometry(&self, id: &str) -> Option<Geometry> {
        self.gazetteer.geometry(self.find(id)?)
    }
}

//! The data sources that this process offers, and the categories that it lists.

use std::collections::BTreeSet;

use solco_format::proto::{
    DataSourceDescriptor, RegisterDataSourceRequest, TrackEventCategory, TrackEventDescriptor,
};

use super::connection::{Connection, MAX_FRAME_BYTES, Method};
use super::rules;
use crate::record::registry::CategoryCursor;

const TRACK_EVENT: &str = "track_event";
pub(super) const RENDER_STAGES: &str = "gpu.renderstages";

/// The list must fit one frame. A category that is left off it can still be recorded.
const MAX_LIST_BYTES: usize = MAX_FRAME_BYTES - 1024;
/// What an entry takes beside its name, at most.
const ENTRY_BYTES: usize = 16;

/// The categories that one connection has been told about.
#[derive(Default)]
pub(super) struct Sources {
    cursor: CategoryCursor,
    categories: BTreeSet<&'static str>,
    bytes: usize,
}

fn request(name: &str, id: u64, list: Option<TrackEventDescriptor>) -> RegisterDataSourceRequest {
    let descriptor = DataSourceDescriptor {
        name: Some(name.to_owned()),
        id: Some(id),
        will_notify_on_start: Some(true),
        will_notify_on_stop: Some(true),
        handles_incremental_state_clear: Some(true),
        track_event_descriptor: list,
    };
    RegisterDataSourceRequest { data_source_descriptor: Some(descriptor) }
}

impl Sources {
    pub fn register(connection: &Connection) -> Self {
        let mut sources = Self::default();
        sources.learn_categories();
        connection.tell(Method::RegisterDataSource, &sources.track_event());
        connection.tell(Method::RegisterDataSource, &request(RENDER_STAGES, 2, None));
        sources
    }

    /// Lists the categories that the program has reached since the last call.
    pub fn update(&mut self, connection: &Connection) {
        if self.learn_categories() {
            connection.tell(Method::UpdateDataSource, &self.track_event());
        }
    }

    fn learn_categories(&mut self) -> bool {
        let before = self.bytes;
        for category in self.cursor.advance().flat_map(|group| group.split(',')) {
            let bytes = self.bytes + category.len() + ENTRY_BYTES;
            if bytes <= MAX_LIST_BYTES && self.categories.insert(category) {
                self.bytes = bytes;
            }
        }
        self.bytes != before
    }

    fn track_event(&self) -> RegisterDataSourceRequest {
        let entry = |&name: &&str| TrackEventCategory {
            name: Some(name.to_owned()),
            tags: rules::tag_of(name).into_iter().map(str::to_owned).collect(),
        };
        let available_categories = self.categories.iter().map(entry).collect();
        request(TRACK_EVENT, 1, Some(TrackEventDescriptor { available_categories }))
    }
}

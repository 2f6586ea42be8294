//! What the running data sources ask for, and how one recording's sources share its GPU stages.

use std::sync::Arc;

use solco_format::proto::DataSourceConfig;
use solco_format::vocabulary::category;

use super::rules;
use super::sources::RENDER_STAGES;
use crate::encode::Filter;
use crate::record::layout::GPU_STAGE_CLASS;
use crate::record::registry::Wanted;

/// What one instance of a data source asks for.
#[derive(Clone)]
pub(super) struct DataSourceFilter {
    pub instance: u64,
    /// The daemon's id for the recording that it is part of.
    recording: u64,
    /// The categories of which it gets everything.
    pub events: Filter,
    /// The categories of which it gets only GPU stages.
    pub stages: Option<Filter>,
    /// A producer cannot see whether the recording has ftrace's states, so solco's must be asked for by name.
    pub names_thread_states: bool,
}

impl DataSourceFilter {
    pub fn new(instance: u64, config: DataSourceConfig) -> Self {
        let (recording, wants_stages) =
            (config.tracing_session_id(), config.name() == RENDER_STAGES);
        let config = config.track_event_config.unwrap_or_default();
        let names_thread_states =
            config.enabled_categories.iter().any(|it| it == category::THREAD_STATES);
        let chosen = rules::filter(config);
        let (events, stages): (Filter, _) = match wants_stages {
            true => (Arc::new(|_| false), Some(chosen)),
            false => (chosen, None),
        };
        Self { instance, recording, events, stages, names_thread_states }
    }

    /// Its `stages`, less those that the same recording gets as events, which would show twice.
    pub fn stages_beside(&self, all: &[Self]) -> Option<Filter> {
        let stages = self.stages.clone()?;
        let siblings: Vec<_> =
            all.iter().filter(|it| it.recording == self.recording).cloned().collect();
        Some(Arc::new(move |category| {
            stages(category) && !siblings.iter().any(|sibling| (sibling.events)(category))
        }))
    }
}

/// The callsites that any of `all` wants and `limit` allows.
pub(super) fn union(all: &[DataSourceFilter], limit: Option<Filter>) -> Wanted {
    let all = all.to_vec();
    Arc::new(move |callsite| {
        let (category, is_stage) = (callsite.category(), callsite.class == GPU_STAGE_CLASS);
        let wants = |it: &DataSourceFilter| {
            (it.events)(category) || is_stage && it.stages.as_ref().is_some_and(|it| it(category))
        };
        all.iter().any(wants) && limit.as_ref().is_none_or(|allows| allows(category))
    })
}

//! A builder's settings once they are checked, with the main output chosen.

use std::path::PathBuf;

use solco_format::sampling::SamplerRequest;

use super::output::{Destination, SiblingName};
use super::outside::{OUTSIDE_VARIABLE, TIME_SCOPES};
use super::{Output, SessionBuilder, checks};
use crate::output::file::anchored;
use crate::sample::Target;
use crate::{Error, Triggers, WhenFull};

pub(super) struct Plan {
    pub main: Option<Output>,
    pub others: Vec<Output>,
    pub settings: Settings,
}

/// What holds for the whole session.
#[derive(Clone)]
pub(super) struct Settings {
    pub ring_words: Option<usize>,
    pub when_full: WhenFull,
    pub source_locations: bool,
    pub drain_threads: Option<usize>,
    pub max_threads: Option<usize>,
    pub triggers: Option<Triggers>,
    pub process_counters: bool,
    pub wake_delays: Option<bool>,
    pub metadata: Vec<(String, String)>,
    pub command_line: bool,
    pub listen: bool,
    pub follow_forks: bool,
    pub sampler_request: SamplerRequest,
    pub stack_rate: u32,
    pub sampled: Target,
    /// Whether the command, which samples this process, wants each scope's CPU time from it.
    pub times_scopes: bool,
    /// Whether this is the session of a child that was followed.
    pub is_fork: bool,
    /// The environment's filter, if an output has it.
    pub typed_filter: Option<String>,
    pub is_sparse: bool,
    pub archives: Option<PathBuf>,
}

impl Plan {
    /// `None` if the session is to be inert.
    pub fn of(builder: SessionBuilder) -> Result<Option<Self>, Error> {
        let SessionBuilder { mut outputs, environment, categories, .. } = builder;
        let main = match (builder.destination, environment.trace) {
            (Some(destination), trace) => {
                outputs.extend(trace);
                Some(Output { beside: builder.beside, ..Output::new(destination) })
            }
            (None, Some(trace)) => Some(Output { categories: None, ..trace }),
            (None, None) => (!outputs.is_empty()).then(|| outputs.remove(0)),
        };
        let main = main.map(|main| Output {
            categories: main.categories.or(Some(categories)),
            compress: main.compress || builder.compress,
            max_size: builder.max_size.or(main.max_size),
            rotation: builder.rotation.or(main.rotation),
            ..main
        });
        if main.is_none() && !builder.listen {
            let message = "the session has no destination: call `.file(path)` before `.start()`";
            return if environment.is_optional { Ok(None) } else { Err(Error::setting(message)) };
        }
        // A session that the program sets up by itself is not the command's.
        let outside = std::env::var_os(OUTSIDE_VARIABLE).filter(|_| environment.is_optional);
        let is_in_use = |filter: &String| {
            main.iter().chain(&outputs).any(|output| output.categories.as_ref() == Some(filter))
        };
        let mut settings = Settings {
            ring_words: builder.ring_size.map(checks::ring_words).transpose()?,
            when_full: builder.when_full,
            source_locations: builder.source_locations,
            drain_threads: builder.drain_threads,
            max_threads: builder.max_threads,
            triggers: builder.triggers,
            process_counters: builder.process_counters,
            wake_delays: builder.wake_delays,
            metadata: builder.metadata,
            command_line: builder.command_line,
            listen: builder.listen,
            follow_forks: builder.follow_forks,
            sampler_request: SamplerRequest {
                stacks: builder.stacks && outside.is_none(),
                thread_states: builder.thread_states && outside.is_none(),
                heap: builder.heap,
                awaits: (builder.thread_states || builder.awaits)
                    && crate::sample::check_available().is_ok(),
            },
            stack_rate: builder.stack_rate.unwrap_or(1000),
            sampled: Target::ThisProcess,
            times_scopes: outside.is_some_and(|value| value == TIME_SCOPES),
            is_fork: false,
            typed_filter: environment.categories.filter(is_in_use),
            is_sparse: environment.is_sparse,
            archives: environment.archives,
        };
        let has_buffer = matches!(main, Some(Output { destination: Destination::Buffer(..), .. }));
        // The program cannot know which main output the environment chooses.
        if builder.beside == SiblingName::IfTaken
            && !has_buffer
            && settings.triggers.take().is_some()
        {
            crate::os::warn("the triggers are off, because they need SOLCO_BUFFER");
        }
        let plan = Self { main, others: outputs, settings };
        checks::plan(&plan).map(|()| Some(plan))
    }

    /// The plan of a forked child, whose folder may have changed by the time that it starts. There may be
    /// thousands, so its buffer is sparse.
    pub fn for_child(&self) -> Self {
        let mut settings = Settings { is_fork: true, is_sparse: true, ..self.settings.clone() };
        // A worker may well reach only a few of the program's categories.
        settings.typed_filter = None;
        settings.triggers.iter_mut().for_each(|triggers| triggers.path = anchored(&triggers.path));
        let mut others: Vec<_> = self.others.iter().filter_map(for_child).collect();
        let main = self.main.as_ref().and_then(for_child);
        Self {
            main: main.or_else(|| (!others.is_empty()).then(|| others.remove(0))),
            others,
            settings,
        }
    }
}

fn for_child(output: &Output) -> Option<Output> {
    let destination = match &output.destination {
        Destination::File(path) if path.metadata().is_ok_and(|it| !it.is_file()) => return None,
        Destination::Writer(_) => return None,
        Destination::File(path) => Destination::File(anchored(path)),
        Destination::Buffer(path, bytes) => {
            Destination::Buffer(path.as_deref().map(anchored), *bytes)
        }
        #[cfg(all(feature = "system", unix))]
        Destination::System => Destination::System,
    };
    Some(Output {
        destination,
        categories: output.categories.clone(),
        beside: SiblingName::Always,
        ..*output
    })
}

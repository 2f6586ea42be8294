//! Puts a session's parts together.

use std::sync::Arc;

use super::control::{Control, MainOutput, SessionSlot};
use super::open::{self, Surroundings};
use super::output::SiblingName;
use super::plan::Plan;
use super::{Session, SessionBuilder, checks, environment, hooks, metadata};
use crate::clock::{self, ClockMap};
use crate::drain::{Drain, Interests, NewOutput, OutputId, ProcessCounters};
use crate::encode::Process;
use crate::event::task::wake_delays;
use crate::heap::watch::own_work;
use crate::record::recorder::Recorder;
use crate::record::{ids, registry};
use crate::report::Problems;
use crate::{Error, os, plugin};

pub(super) fn start(builder: SessionBuilder) -> Result<Session, Error> {
    let _own = own_work();
    // The environment speaks to the whole process, so one session answers it.
    let is_the_environments = builder.beside == SiblingName::IfTaken && builder.outputs.is_empty();
    if let Some(joined) = Session::joined().filter(|_| is_the_environments) {
        return Ok(joined);
    }
    Plan::of(builder)?.map_or(Ok(Session::new(None)), start_plan)
}

pub(super) fn start_plan(plan: Plan) -> Result<Session, Error> {
    clock::choose(environment::allows_cycle_counter()?);
    // A forked child may want a session of its own choosing, as it could if it were not followed.
    hooks::current().filter(|control| control.is_fork).inspect(|control| control.finish_aloud());
    run(plan).map(|control| Session::new(Some(control)))
}

/// The session lasts until the child exits, or finishes the one that it inherited.
fn run_in_child(plan: Plan) {
    let _own = own_work();
    if (plan.main.is_some() || plan.settings.listen)
        && let Err(error) = run(plan)
    {
        os::warn(format_args!("cannot trace the forked process {}: {error}", os::process_id()));
    }
}

fn run(plan: Plan) -> Result<Arc<Control>, Error> {
    let claim = SessionSlot::take()?;
    plugin::stay_loaded();
    let for_child = plan.settings.follow_forks.then(|| plan.for_child());
    let Plan { main, others, settings } = plan;
    let clock = ClockMap::new(clock::read_both());
    let (pid, name, uuid) = (os::process_id(), metadata::program_name(), ids::salt());
    let metadata = metadata::collect(&settings);
    let process = Process {
        pid,
        name,
        uuid,
        metadata,
        sampled: settings.sampler_request,
        ..Process::default()
    }
    .starting_now();

    let (storage, buffer) = open::storage(main.as_ref(), !others.is_empty(), &settings, &process)?;
    let mut recorder = Recorder::new(storage, settings.when_full);
    if let Some(buffer) = buffer.as_ref().filter(|_| settings.sampler_request.heap) {
        recorder.max_heap_stacks = recorder.max_heap_stacks.min(buffer.room_for_heap_stacks());
    }
    let recorder = Arc::new(recorder);
    recorder.times_scopes.store(settings.times_scopes, std::sync::atomic::Ordering::Relaxed);
    let interests = Arc::new(Interests::new(recorder.generation));
    let mut drain = Drain::new(Arc::clone(&recorder), clock, settings.drain_threads);
    if settings.process_counters {
        drain.process_counters = Some(ProcessCounters::start(&recorder));
    }
    buffer.iter().for_each(|buffer| drain.note_locks(buffer.room_for_locks()));
    if buffer.is_some() || settings.listen {
        drain.start_sweeping();
    }

    let categories = main.as_ref().map(checks::output).transpose()?;
    let mut parts = MainOutput::new(categories.map(|it| it.with(settings.sampler_request)), buffer);
    let around = Surroundings {
        settings: &settings,
        process: &process,
        recorder: &recorder,
        interests: &interests,
    };
    if let Some(main) = main {
        let sink = open::main_sink(main, &mut parts, &around)?;
        drain.add(NewOutput { id: OutputId::MAIN, sink, categories: None, owner: None });
    }
    let filter = parts.filter.get_mut();
    // Before the drain runs, since a main output that blocks would keep it from hearing of others.
    if let Some(categories) = filter.categories.clone().filter(|_| !others.is_empty()) {
        drain.select_for_main(categories)?;
        filter.has_company = true;
    } else if settings.listen {
        drain.keep_main_from_blocking()?;
    }
    let (mut others_problems, mut wanted) = (Vec::new(), Vec::new());
    for (id, output) in (1..).map(OutputId).zip(others) {
        let (categories, problems) =
            (checks::output(&output)?.with(settings.sampler_request), Problems::default());
        let mut sink = open::stream(output, &process, settings.source_locations, &problems)?;
        sink.stop_blocking(false)?;
        drain.add(NewOutput { id, sink, categories: Some(categories.clone()), owner: None });
        others_problems.push(problems);
        wanted.push((id, categories));
    }

    let control = Control::spawn(claim, drain, parts, others_problems, &around)?;
    wake_delays::set(settings.wake_delays);
    registry::activate(Arc::clone(&recorder));
    wanted.iter().for_each(|(id, categories)| interests.set_categories(*id, categories));
    control.begin(settings.listen).inspect_err(|_| drop(control.finish()))?;
    if let Some(plan) = for_child {
        registry::follow_forks(Box::new(move || run_in_child(plan)));
    }
    Ok(control)
}

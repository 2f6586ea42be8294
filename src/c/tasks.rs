//! `solco_task`.

use std::ffi::c_int;
use std::sync::{Mutex, PoisonError};

use super::arguments::{self, Arg, Event, with_event};
use super::{CText, guarded};
use crate::event::builder::form;
use crate::event::task::SteppedTask;
use crate::plugin::table::SiteText;
use crate::record::Callsite;
use crate::record::layout::Outcome;
use crate::record::registry::mirrors::Site;
use crate::record::registry::stand_in_for;
use crate::{Span, Task};

/// Under a lock, since C may break the rule that one thread has it at a time.
struct SharedTask(Mutex<Coroutine>);

struct Coroutine {
    task: SteppedTask,
    callsite: &'static Callsite,
    /// From where it was suspended.
    wait: Span,
}

fn with<T: Default>(task: Option<&SharedTask>, work: impl FnOnce(&mut Coroutine) -> T) -> T {
    guarded(|| {
        task.map(|task| work(&mut task.0.lock().unwrap_or_else(PoisonError::into_inner)))
            .unwrap_or_default()
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn solco_task_begin(
    site: Option<&Site>,
    args: *const Arg,
    count: usize,
) -> Option<Box<SharedTask>> {
    // SAFETY: C passes so many.
    let args = unsafe { Arg::list(args, count) };
    let begin = |Event { callsite, permit, name, values }: Event<'_>| {
        let mut task = SteppedTask::new(Task::new(
            callsite,
            permit,
            form::Task::new(),
            name,
            arguments::track(args),
            values,
        ));
        task.resume();
        Box::new(SharedTask(Mutex::new(Coroutine { task, callsite, wait: Span::none() })))
    };
    guarded(|| with_event(site, 0, args, begin))
}

#[unsafe(no_mangle)]
extern "C" fn solco_task_suspend(task: Option<&SharedTask>, file: CText, line: u32) {
    with(task, |it| {
        let permit = |file| {
            let texts = [it.callsite.category().as_bytes(), b"await", file, b""];
            stand_in_for(SiteText { texts, line, class: 0, keys: std::iter::empty() })?
                .callsite
                .enabled()
        };
        if let Some(permit) = file.bytes().filter(|_| it.task.is_current()).and_then(permit) {
            it.wait = Span::begin(permit, (), ());
        }
        it.task.suspend(None);
    });
}

#[unsafe(no_mangle)]
extern "C" fn solco_task_resume(task: Option<&SharedTask>) {
    with(task, |it| {
        it.wait = Span::none();
        it.task.resume();
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn solco_task_end(task: *mut SharedTask, outcome: c_int) {
    let outcome =
        u8::try_from(outcome).ok().and_then(Outcome::from_byte).unwrap_or(Outcome::Completed);
    let end = |it: &mut Coroutine| {
        it.wait = Span::none();
        it.task.end(outcome)
    };
    // SAFETY: C passes null or what `solco_task_begin` gave, and does not use a task that has ended.
    unsafe {
        if with(task.as_ref(), end) {
            drop(Box::from_raw(task));
        }
    }
}

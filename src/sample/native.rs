//! The native stacks of a process's threads, for `solco stuck`.

use super::symbols::{Files, Symbols};
use super::world::World;
use crate::os::sampling::procfs::{self, ThreadId};
use crate::read::{NativeFrame, StuckThread};

/// A thread that runs now and then is likely to be asleep at one of these.
const TRIES: usize = 3;

/// Every thread but solco's own. One that is running has no stack. `None` if this process may not look.
pub(crate) fn native_stacks(pid: u32) -> Option<Vec<StuckThread>> {
    let ids: Vec<_> =
        procfs::threads_of(pid).into_iter().map(|tid| ThreadId { pid, tid }).collect();
    ids.iter().find_map(|id| id.blocked())?;
    let (mut world, files) = (World::default(), Files::default());
    world.refresh_mappings(pid);
    let mut found = Vec::new();
    // All first, since reading symbols takes long.
    for id in ids {
        if !world.thread(id).is_own() {
            found.push((
                id,
                world.thread(id).named.name.clone(),
                (0..TRIES).find_map(|_| world.blocked_stack(id)),
            ));
        }
    }
    let mut symbols = Symbols::new(&files);
    let describe = |(id, name, stack): (ThreadId, String, Option<super::unwind::Stack>)| {
        let mut native = Vec::new();
        for frame in stack.iter().flat_map(|stack| &stack.frames) {
            native.extend(symbols.functions_at(frame).into_iter().map(|it| NativeFrame {
                is_plumbing: it.is_plumbing(&frame.module),
                function: it.name,
                file: it.file,
                line: it.line,
            }));
        }
        let cut = NativeFrame { function: "[cut]".to_owned(), ..NativeFrame::default() };
        native.extend(stack.as_ref().filter(|stack| stack.is_cut).map(|_| cut));
        StuckThread {
            name,
            tid: id.tid.into(),
            scopes: Vec::new(),
            native,
            is_running: stack.is_none(),
        }
    };
    Some(found.into_iter().map(describe).collect())
}

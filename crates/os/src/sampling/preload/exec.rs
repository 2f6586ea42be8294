//! Passes the library on to the programs that this one starts, and names those that cannot have it.
//!
//! All of it may run in a signal handler, or in a child of `vfork`.

use core::ffi::{CStr, c_int};
use core::sync::atomic::Ordering::Relaxed;

use crate::environment::{Environment, List, environ};
use crate::process::{self, tell};
use crate::timers::executable::{self, Obstacle};
use crate::timers::mailbox::Kind;
use crate::timers::settings::VARIABLE;
use crate::timers::sys::{self, AT_FDCWD, File, MAP_PRIVATE, PROT_READ, number};

/// How a call names the program to start.
#[derive(Clone, Copy)]
pub enum Program<'a> {
    /// From a folder's descriptor. With an empty path, the descriptor is the program's own.
    At(c_int, &'a CStr),
    InPath(&'a CStr),
}

/// Whether the next program can load `library`. The process may have changed its root or its mounts.
fn is_within_reach(library: &CStr) -> bool {
    const PROT_EXEC: usize = 4;
    let Some(file) = File::open(AT_FDCWD, library, 0) else { return false };
    // SAFETY: the calls touch nothing but the new mapping.
    unsafe {
        sys::call(number::MMAP, [0, sys::page_bytes(), PROT_READ | PROT_EXEC, MAP_PRIVATE, file.0])
            .and_then(|start| sys::call(number::MUNMAP, [start, sys::page_bytes()]))
            .is_ok()
    }
}

impl<'a> Program<'a> {
    fn name(self) -> &'a CStr {
        match self {
            Self::At(_, path) if path.is_empty() => c"a program that was started by its descriptor",
            Self::At(_, name) | Self::InPath(name) => name,
        }
    }

    pub fn check(self, library: &CStr, loader: [u64; 2]) -> Result<(), Obstacle> {
        match self {
            Self::At(descriptor, path) if path.is_empty() => {
                let (mut digits, mut room) = ([0; 10], [0; 40]);
                for (place, digit) in (0..).zip(digits.iter_mut().rev()) {
                    *digit = b'0' + (descriptor as u32 / 10_u32.pow(place) % 10) as u8;
                }
                let first = digits.iter().position(|digit| *digit != b'0').unwrap_or(9);
                let parts = [b"/proc/thread-self/fd/", digits.get(first..).unwrap_or_default()];
                executable::check(
                    AT_FDCWD,
                    sys::join(&mut room, &parts).unwrap_or_default(),
                    loader,
                )
            }
            Self::At(folder, path) => executable::check(folder, path, loader),
            Self::InPath(name) => {
                // SAFETY: the C library is about to read the same list.
                let folders = unsafe { Environment::new(environ) }.get("PATH");
                executable::check_in_path(name, folders, loader)
            }
        }?;
        if is_within_reach(library) { Ok(()) } else { Err(Obstacle::LibraryOutOfReach) }
    }

    /// Calls `start` with the environment that the program should have. `start` returns 0 if the program
    /// has started, unless that has replaced this process.
    ///
    /// # Safety
    ///
    /// `list` must be a valid environment.
    pub unsafe fn start(self, list: List, mut start: impl FnMut(List) -> c_int) -> c_int {
        // SAFETY: the caller vouches for it.
        let environment = unsafe { Environment::new(list) };
        // With the first, this process is another `solco record`. The second would list the library.
        let is_set = |name| environment.get(name).is_some();
        let is_wanted = !is_set(VARIABLE) && !is_set("LD_TRACE_LOADED_OBJECTS");
        let recording = process::recording().filter(|_| is_wanted);
        let Some((hidden, settings, mailbox)) = recording else { return start(list) };
        mailbox.header.starting.fetch_add(1, Relaxed);
        let started = self.check(hidden.library(), settings.loader).and_then(|()| {
            hidden.with_variables(environment, &mut start).ok_or(Obstacle::LargeEnvironment)
        });
        if started != Ok(0) {
            mailbox.header.starting.fetch_sub(1, Relaxed);
        }
        started.unwrap_or_else(|obstacle| {
            tell(Kind::Unreached, self.name(), obstacle);
            let result = start(list);
            if result != 0 {
                tell(Kind::NotStarted, self.name(), obstacle);
            } else if obstacle == Obstacle::Missing {
                // `posix_spawn` has changed the folder first.
                tell(Kind::Unreached, self.name(), Obstacle::Unreadable);
            }
            result
        })
    }
}

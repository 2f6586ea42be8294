//! Takes the library's variables out of the environment, and puts them into that of the next program.
//!
//! So the program sees the environment that it would have without the library, and passes nothing on to a
//! program that could not load it.

use core::ffi::{CStr, c_char};
use core::mem::MaybeUninit;
use core::ptr;

use crate::timers::executable::PATH_BYTES;
use crate::timers::settings::{LIBRARY, PADDING_VARIABLE, VARIABLE};
use crate::timers::stacks::SCRATCH_BYTES;
use crate::timers::sys::join;
use crate::timers::threads::Thread;

pub const LD_PRELOAD: &str = "LD_PRELOAD";

/// Pointers to C strings up to a null one, or null.
pub type List = *const *const c_char;

unsafe extern "C" {
    pub static mut environ: List;
}

/// A program's variables, which do not change while it is used.
#[derive(Clone, Copy)]
pub struct Environment<'a>(&'a [*const c_char]);

/// What the library has taken out of the environment.
pub struct Hidden {
    library: [u8; PATH_BYTES],
    /// The whole entry of `VARIABLE`.
    entry: [u8; PATH_BYTES],
}

fn value_in<'a>(entry: &'a CStr, name: &str) -> Option<&'a [u8]> {
    entry.to_bytes().strip_prefix(name.as_bytes())?.strip_prefix(b"=")
}

impl<'a> Environment<'a> {
    /// # Safety
    ///
    /// `list` must be valid, and stay as it is for `'a`.
    pub unsafe fn new(list: List) -> Self {
        if list.is_null() {
            return Self(&[]);
        }
        // SAFETY: the list ends in a null pointer.
        unsafe {
            let length = (0..).take_while(|index| !(*list.add(*index)).is_null()).count();
            Self(core::slice::from_raw_parts(list, length))
        }
    }

    fn entries(self) -> impl DoubleEndedIterator<Item = &'a CStr> {
        // SAFETY: each is a C string, as the caller of `new` has vouched.
        self.0.iter().map(|entry| unsafe { CStr::from_ptr(*entry) })
    }

    /// The loader, too, goes by the last entry with a name.
    pub fn get(self, name: &str) -> Option<&'a [u8]> {
        self.entries().rev().find_map(|entry| value_in(entry, name))
    }
}

impl Hidden {
    /// Removes the variables from `list`, which the kernel has given the process.
    ///
    /// # Safety
    ///
    /// Nothing else may be using the list.
    pub unsafe fn take_from(list: *mut *const c_char) -> Option<Self> {
        const AT_IGNORE: usize = 1;
        let mut hidden = Self { library: [0; _], entry: [0; _] };
        // SAFETY: the list is valid, and is changed only after the last use of this value.
        let environment = unsafe { Environment::new(list) };
        let (settings, preloads) = (environment.get(VARIABLE)?, environment.get(LD_PRELOAD)?);
        let library = preloads.rsplit(|byte| *byte == b':').next()?;
        if !library.ends_with(LIBRARY.as_bytes()) {
            return None;
        }
        join(&mut hidden.library, &[library])?;
        join(&mut hidden.entry, &[VARIABLE.as_bytes(), b"=", settings])?;
        let own_preloads_end = preloads.len().checked_sub(library.len() + 1);
        let own_preloads_end = own_preloads_end.map(|end| preloads.as_ptr().wrapping_add(end));
        let second = if own_preloads_end.is_some() { PADDING_VARIABLE } else { LD_PRELOAD };
        let (length, mut kept) = (environment.0.len(), 0);
        // SAFETY: the list has `length` entries and a null one, and its texts are writable.
        unsafe {
            for index in 0..length {
                let entry = CStr::from_ptr(*list.add(index));
                if value_in(entry, VARIABLE).or(value_in(entry, second)).is_none() {
                    *list.add(kept) = entry.as_ptr();
                    kept += 1;
                }
            }
            own_preloads_end.into_iter().for_each(|colon| *colon.cast_mut() = 0);
            (kept..length).for_each(|index| *list.add(index) = ptr::null());
            // Some runtimes, such as Go's, find the auxiliary vector just past the end of the list.
            if kept + 2 == length {
                *list.add(kept + 1) = ptr::without_provenance(AT_IGNORE);
            }
        }
        Some(hidden)
    }

    pub fn library(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.library).unwrap_or_default()
    }

    fn entry(&self) -> &CStr {
        CStr::from_bytes_until_nul(&self.entry).unwrap_or_default()
    }

    pub fn settings(&self) -> &[u8] {
        value_in(self.entry(), VARIABLE).unwrap_or_default()
    }

    /// Calls `start` with a copy of `environment` that has the variables again, unless it is too large.
    ///
    /// A child of `vfork` would leak any new memory into its parent, and a signal handler has little stack.
    pub fn with_variables<T>(
        &self,
        environment: Environment<'_>,
        start: &mut dyn FnMut(List) -> T,
    ) -> Option<T> {
        let mut small = [MaybeUninit::uninit(); 200];
        let scratch = Thread::in_memory().and_then(|thread| thread.stacks.scratch());
        let list = match scratch.filter(|_| environment.0.len() + 3 > small.len()) {
            // SAFETY: the memory is this thread's, or that of a parent that waits for this `vfork` to end.
            Some(start) => unsafe {
                core::slice::from_raw_parts_mut(
                    ptr::with_exposed_provenance_mut(start),
                    SCRATCH_BYTES / 8,
                )
            },
            None => small.as_mut_slice(),
        };
        let (mut preloads, mut padding) = ([0; PATH_BYTES], [0; 32]);
        let own = environment.get(LD_PRELOAD);
        let colon: &[u8] = if own.is_some() { b":" } else { b"" };
        let (name, library) = (LD_PRELOAD.as_bytes(), self.library().to_bytes());
        let preloads = join(&mut preloads, &[name, b"=", own.unwrap_or_default(), colon, library])?;
        let second = match own {
            Some(_) => join(&mut padding, &[PADDING_VARIABLE.as_bytes(), b"="])?,
            None => preloads,
        };
        let replace = |entry| if value_in(entry, LD_PRELOAD).is_some() { preloads } else { entry };
        let entries = environment.entries().map(replace).chain([self.entry(), second]);
        for (index, entry) in entries.map(CStr::as_ptr).chain([ptr::null()]).enumerate() {
            list.get_mut(index)?.write(entry);
        }
        Some(start(list.as_ptr().cast()))
    }
}

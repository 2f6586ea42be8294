//! Finds the other copies of solco in this process, through a note in each one's ELF module.
//!
//! A program exports no symbols, and `RTLD_LOCAL` hides a library's. But the loader lists every module's
//! notes, and a note can hold the distance to a variable.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Acquire;

pub const ARE_LISTED: bool = true;

const NOTE_NAME: &[u8] = b"solco\0";

/// Gives this module a note that leads to the `AtomicPtr` named `$slot`. It calls `$on_load` when the module
/// is loaded, before the program's own constructors, and `$on_unload` after its destructors.
#[macro_export]
macro_rules! mark_module {
    ($slot:ident, $on_load:ident, $on_unload:ident) => {
        // A hidden symbol's distance is known when the module is linked.
        std::arch::global_asm!(
            ".hidden {slot}",
            ".pushsection .note.solco, \"a\", %note",
            ".balign 4",
            ".long 6, 4, 1",
            ".asciz \"solco\"",
            ".balign 4",
            ".long {slot} - .",
            ".popsection",
            slot = sym $slot,
        );

        #[used]
        #[unsafe(link_section = ".init_array.00099")]
        static ON_LOAD: extern "C" fn() = $on_load;

        #[used]
        #[unsafe(link_section = ".fini_array.00099")]
        static ON_UNLOAD: extern "C" fn() = $on_unload;
    };
}

/// The program, or one of its libraries.
pub(crate) struct Module<'a> {
    info: &'a libc::dl_phdr_info,
    headers: &'a [libc::Elf64_Phdr],
}

/// Calls `visit` for each module, from the program on. None is unmapped meanwhile.
pub(crate) fn for_each_module(mut visit: &mut dyn FnMut(&Module<'_>)) {
    unsafe extern "C" fn each(
        info: *mut libc::dl_phdr_info,
        _: usize,
        visit: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid module with its headers, and the pointer that is given below.
        unsafe {
            let headers = std::slice::from_raw_parts((*info).dlpi_phdr, (*info).dlpi_phnum.into());
            (*visit.cast::<&mut dyn FnMut(&Module<'_>)>())(&Module { info: &*info, headers });
        }
        0
    }
    // SAFETY: `each` takes the pointer for what it is, and only during this call.
    unsafe { libc::dl_iterate_phdr(Some(each), (&raw mut visit).cast()) };
}

impl Module<'_> {
    /// What is added to the addresses in its file.
    pub fn base(&self) -> usize {
        self.info.dlpi_addr as usize
    }

    /// The addresses and the alignment of each segment of this kind.
    pub fn segments(&self, kind: u32) -> impl Iterator<Item = (Range<usize>, usize)> + Clone {
        self.headers.iter().filter(move |header| header.p_type == kind).map(|header| {
            let start = self.base().wrapping_add(header.p_vaddr as usize);
            (start..start.saturating_add(header.p_memsz as usize), header.p_align as usize)
        })
    }

    pub fn contains(&self, address: usize) -> bool {
        self.segments(libc::PT_LOAD).any(|(addresses, _)| addresses.contains(&address))
    }

    /// It need not be the first in the list: after `dlmopen`, a library has a list of its own.
    pub fn is_program(&self) -> bool {
        // SAFETY: it has no preconditions.
        self.info.dlpi_phdr.addr() as libc::c_ulong == unsafe { libc::getauxval(libc::AT_PHDR) }
    }

    /// How many modules the process has ever loaded.
    #[cfg(all(has_sampling, not(target_feature = "crt-static")))]
    pub fn loads(&self) -> u64 {
        self.info.dlpi_adds
    }
}

/// The address that each of solco's notes among `notes` leads to.
fn slots(mut notes: &[u8], alignment: usize) -> impl Iterator<Item = usize> {
    let next = move || {
        let words = notes.first_chunk::<12>()?.as_chunks().0;
        let [name, body, kind] = words.first_chunk()?.map(|word| u32::from_ne_bytes(word) as usize);
        let body_start = (12 + name).next_multiple_of(alignment);
        let note = notes.split_off(..(body_start + body).next_multiple_of(alignment))?;
        let distance = note
            .get(body_start..)?
            .first_chunk()
            .filter(|_| kind == 1 && note.get(12..12 + name) == Some(NOTE_NAME));
        Some(
            distance
                .map(|it| it.as_ptr().addr().wrapping_add_signed(i32::from_ne_bytes(*it) as isize)),
        )
    };
    std::iter::from_fn(next).flatten()
}

/// Calls `visit` with what each copy has put into its slot, and with whether it is in the program itself. A
/// slot is null before its module is ready, and once it is being unloaded.
pub fn for_each_copy(visit: &mut dyn FnMut(*const c_void, bool)) {
    for_each_module(&mut |module| {
        let loaded = module.segments(libc::PT_LOAD);
        let is_mapped = |start: usize, end: usize| {
            loaded.clone().any(|(it, _)| it.start <= start && end <= it.end)
        };
        for (notes, alignment) in
            module.segments(libc::PT_NOTE).filter(|it| is_mapped(it.0.start, it.0.end))
        {
            // SAFETY: these bytes lie in a loaded segment, and nothing writes to notes.
            let notes = unsafe {
                std::slice::from_raw_parts(
                    std::ptr::with_exposed_provenance(notes.start),
                    notes.len(),
                )
            };
            let is_slot = |at: &usize| at.is_multiple_of(8) && is_mapped(*at, at.saturating_add(8));
            for slot in slots(notes, if alignment == 8 { 8 } else { 4 }).filter(is_slot) {
                // SAFETY: it is aligned and mapped, and solco's note leads to an `AtomicPtr`.
                let slot =
                    unsafe { &*std::ptr::with_exposed_provenance::<AtomicPtr<c_void>>(slot) };
                Some(slot.load(Acquire))
                    .filter(|it| !it.is_null())
                    .inspect(|it| visit(*it, module.is_program()));
            }
        }
    });
}

/// The loader's name for a module. It allocates nothing.
#[derive(PartialEq)]
pub struct Name([u8; libc::PATH_MAX as usize + 1]);

/// Keeps a module loaded while it lives.
pub struct Pin(*mut c_void);

impl Name {
    pub fn of_module_at(address: usize) -> Option<Self> {
        let mut found = None;
        for_each_module(&mut |module| {
            if module.contains(address) {
                let name = &mut found.insert(Self([0; _])).0;
                if !module.is_program() {
                    // SAFETY: a library's name ends in a NUL, and so does the copy, whose last byte stays 0.
                    unsafe {
                        libc::strncpy(
                            name.as_mut_ptr().cast(),
                            module.info.dlpi_name,
                            name.len() - 1,
                        )
                    };
                }
            }
        });
        found
    }

    /// `None` unless it is loaded.
    pub fn pin(&self) -> Option<Pin> {
        let name = if self.0[0] == 0 { std::ptr::null() } else { self.0.as_ptr().cast() };
        // SAFETY: the name is null or ends in a NUL, and with `RTLD_NOLOAD` no code is loaded or run.
        let handle = unsafe { libc::dlopen(name, libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        (!handle.is_null()).then(|| Pin(handle))
    }
}

impl Drop for Pin {
    fn drop(&mut self) {
        // SAFETY: it closes the handle that `pin` opened.
        unsafe { libc::dlclose(self.0) };
    }
}

/// Keeps this code in memory, whatever the host unloads.
pub fn keep_loaded() {
    // SAFETY: all zeros is a valid `Dl_info`, `dladdr` gives a name that ends in a NUL, and with
    // `RTLD_NOLOAD` no code is loaded or run.
    unsafe {
        let mut found: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(keep_loaded as *const c_void, &mut found) != 0 {
            libc::dlopen(found.dli_fname, libc::RTLD_LAZY | libc::RTLD_NOLOAD | NO_DELETE);
        }
    }
}

/// `RTLD_NODELETE`, which the libc crate lacks for Android.
const NO_DELETE: c_int = 0x1000;

//! Redirects the calls that this process's modules make to a function of the C library.
//!
//! A module calls such a function through a slot that the loader has filled. This changes the slot, in
//! one store, and only where it leads to the function that solco itself would call.

use std::ffi::{CStr, c_char};
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::timers::arch::IMPORT_RELOCATIONS;
use super::timers::sys::page_bytes;
use crate::modules::{Module, for_each_module};

const DT_PLTRELSZ: u64 = 2;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;
const DT_RELA: u64 = 7;
const DT_RELASZ: u64 = 8;
const DT_JMPREL: u64 = 23;
/// So many of the first relocations name no symbol.
const DT_RELACOUNT: u64 = 0x6fff_fff9;

pub(super) struct Redirect {
    pub name: &'static CStr,
    pub original: usize,
    pub hook: usize,
}

#[repr(C)]
struct Relocation {
    offset: usize,
    kind: u32,
    symbol: u32,
    addend: i64,
}

/// Calls `visit` with the name and the address of each of the module's slots.
fn for_each_slot(module: &Module<'_>, mut visit: impl FnMut(&CStr, usize)) -> Option<()> {
    let (dynamic, _) = module.segments(libc::PT_DYNAMIC).next()?;
    // SAFETY: the dynamic section is mapped, and is made of such pairs.
    let entries: &[[u64; 2]] = unsafe {
        std::slice::from_raw_parts(
            std::ptr::with_exposed_provenance(dynamic.start),
            dynamic.len() / 16,
        )
    };
    let value = |tag| {
        let mut entries = entries.iter().take_while(|[found, _]| *found != 0);
        entries.find(|[found, _]| *found == tag).map(|[_, value]| *value as usize)
    };
    // glibc adds the module's base to these, and musl does not.
    let place = |tag| {
        let places = [value(tag)?, value(tag)?.wrapping_add(module.base())];
        places.into_iter().find(|place| module.contains(*place))
    };
    let (names, symbols) = (place(DT_STRTAB)?, place(DT_SYMTAB)?);
    for (table, size, skipped) in
        [(DT_RELA, DT_RELASZ, value(DT_RELACOUNT)), (DT_JMPREL, DT_PLTRELSZ, None)]
    {
        let Some((start, bytes)) = place(table).zip(value(size)) else { continue };
        let start = std::ptr::with_exposed_provenance::<Relocation>(start);
        // SAFETY: the loader goes by the same tables, which stay mapped.
        unsafe {
            let relocations = std::slice::from_raw_parts(start, bytes / size_of::<Relocation>());
            for relocation in relocations.iter().skip(skipped.unwrap_or(0)) {
                if IMPORT_RELOCATIONS.contains(&relocation.kind) {
                    let symbols = std::ptr::with_exposed_provenance::<libc::Elf64_Sym>(symbols);
                    let name = names + (*symbols.add(relocation.symbol as usize)).st_name as usize;
                    let name = CStr::from_ptr(std::ptr::with_exposed_provenance::<c_char>(name));
                    visit(name, module.base().wrapping_add(relocation.offset));
                }
            }
        }
    }
    Some(())
}

/// The pages that the loader makes read-only once it has filled them.
fn protected_pages(module: &Module<'_>) -> Range<usize> {
    let (bytes, _) = module.segments(libc::PT_GNU_RELRO).next().unwrap_or_default();
    page_of(bytes.start)..page_of(bytes.end)
}

fn page_of(address: usize) -> usize {
    address - address % page_bytes()
}

fn is_writable(slot: &AtomicUsize) -> bool {
    let (operation, or_zero) =
        (libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG, libc::FUTEX_OP_OR << 28);
    // SAFETY: the kernel changes no bit of the word, and wakes nobody that waits for anything else.
    unsafe { libc::syscall(libc::SYS_futex, slot, operation, 0, 0_usize, slot, or_zero) >= 0 }
}

/// Returns false if the loader is still at work on the module.
fn redirect_in(module: &Module<'_>, redirects: &[Redirect]) -> bool {
    let (protected, mut is_done) = (protected_pages(module), true);
    for_each_slot(module, |name, address| {
        // The module that has the original may reach it through this very slot.
        let is_meant = |it: &&Redirect| it.name == name && !module.contains(it.original);
        let Some(redirect) = redirects.iter().find(is_meant) else { return };
        // SAFETY: a slot is an aligned word of the module, which others only load or store whole.
        let slot = unsafe { &*std::ptr::with_exposed_provenance::<AtomicUsize>(address) };
        let (found, is_protected) = (slot.load(Relaxed), protected.contains(&address));
        if found == redirect.hook {
            return;
        }
        let is_writable = is_writable(slot);
        let lacks_base =
            !module.contains(found) && module.contains(found.wrapping_add(module.base()));
        if is_protected && is_writable || found != 0 && lacks_base {
            is_done = false;
            return;
        }
        // Until its first call, a slot may lead to a stub in its own module.
        if found != redirect.original && !module.contains(found) || !is_protected && !is_writable {
            return;
        }
        let page = std::ptr::with_exposed_provenance_mut(page_of(address));
        // SAFETY: the page holds only data, and gets its rights back.
        let protect =
            |rights| !is_protected || unsafe { libc::mprotect(page, page_bytes(), rights) } == 0;
        if protect(libc::PROT_READ | libc::PROT_WRITE) {
            slot.store(redirect.hook, Relaxed);
            protect(libc::PROT_READ);
        }
    });
    is_done
}

/// Redirects the calls of each module that `is_meant`. Returns false if one was being loaded, and has to be
/// visited again. The loader's lock keeps two threads from doing this at once.
pub(super) fn redirect(redirects: &[Redirect], is_meant: impl Fn(&Module<'_>) -> bool) -> bool {
    let mut is_done = true;
    for_each_module(&mut |module| is_done &= !is_meant(module) || redirect_in(module, redirects));
    is_done
}

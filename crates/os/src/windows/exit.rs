//! The end of the process, and of this module.
//!
//! `ExitProcess` ends all other threads wherever they are, and only then runs destructors and each DLL's exit hooks.
//! That is too late for the drain. Rust's `process::exit` goes there directly, and a DLL hears of no exit in any other
//! way. So solco takes the place of that function among the imports of the loaded modules.

use std::ffi::{CStr, c_int};
use std::sync::OnceLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::{mem, ptr};

use windows_sys::Win32::Foundation::{FreeLibrary, HMODULE};
use windows_sys::Win32::System::LibraryLoader::{
    GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_PIN, GetModuleHandleExW,
};
use windows_sys::Win32::System::Memory::{
    MEMORY_BASIC_INFORMATION, PAGE_READONLY, PAGE_READWRITE, PAGE_WRITECOPY, VirtualProtect,
    VirtualQuery,
};
use windows_sys::Win32::System::ProcessStatus::K32EnumProcessModules;
use windows_sys::Win32::System::Threading::GetCurrentProcess;

// windows-sys lacks it.
windows_link::link!("ntdll.dll" "system" fn RtlDllShutdownInProgress() -> u8);

unsafe extern "C" {
    safe fn atexit(hook: extern "C" fn()) -> c_int;
}

const MAX_MODULES: usize = 1024;

static HOOK: OnceLock<extern "C" fn()> = OnceLock::new();
/// What the imports led to: `ExitProcess`, or whatever had taken its place, such as another copy of solco.
static REPLACED: OnceLock<usize> = OnceLock::new();

/// Waiting for the drain or for a lock could then hang.
fn other_threads_were_ended() -> bool {
    // SAFETY: it has no preconditions.
    unsafe { RtlDllShutdownInProgress() != 0 }
}

extern "C" fn run_hook() {
    if let Some(hook) = HOOK.get().filter(|_| !other_threads_were_ended()) {
        hook();
    }
}

extern "system" fn exit_process(status: u32) -> ! {
    run_hook();
    // SAFETY: it was set before any import led here, to a function of this type.
    unsafe {
        mem::transmute::<*const (), extern "system" fn(u32) -> !>(ptr::with_exposed_provenance(
            *REPLACED.wait(),
        ))(status)
    }
}

/// Runs `hook` when the process exits, while its other threads still run. It may run twice.
pub fn on_process_exit(hook: extern "C" fn()) {
    if HOOK.set(hook).is_ok() {
        keep_loaded();
        atexit(run_hook);
        for_each_module(|module| module.for_each_import(c"ExitProcess", redirect));
    }
}

fn redirect(slot: &AtomicUsize) {
    let (found, hook) = (slot.load(Relaxed), (exit_process as *const ()).expose_provenance());
    let (address, mut page, mut rights) =
        (slot.as_ptr().cast(), MEMORY_BASIC_INFORMATION::default(), 0);
    // SAFETY: the results are valid for the writes. The page holds only data, and gets its rights back.
    unsafe {
        VirtualQuery(address, &mut page, size_of_val(&page));
        if [PAGE_READONLY, PAGE_READWRITE, PAGE_WRITECOPY].contains(&page.Protect)
            && *REPLACED.get_or_init(|| found) == found
            && VirtualProtect(address, size_of_val(slot), PAGE_READWRITE, &mut rights) != 0
        {
            slot.store(hook, Relaxed);
            VirtualProtect(address, size_of_val(slot), rights, &mut rights);
        }
    }
}

/// A program or a DLL that stays loaded meanwhile.
struct Module(HMODULE);

/// From the program on.
fn for_each_module(mut visit: impl FnMut(&Module)) {
    let (mut listed, mut bytes) = (vec![ptr::null_mut(); MAX_MODULES], 0);
    // SAFETY: the list has room for so many bytes. A module is visited only while this holds a reference to it.
    unsafe {
        K32EnumProcessModules(
            GetCurrentProcess(),
            listed.as_mut_ptr(),
            size_of_val(&*listed) as u32,
            &mut bytes,
        );
        for address in listed.into_iter().take_while(|it| !it.is_null()) {
            let mut held = ptr::null_mut();
            if GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, address.cast(), &mut held)
                != 0
            {
                visit(&Module(held));
                FreeLibrary(held);
            }
        }
    }
}

impl Module {
    /// Calls `visit` with each slot through which it calls the function `name`. The offsets are those of the PE format.
    fn for_each_import(&self, name: &CStr, mut visit: impl FnMut(&AtomicUsize)) {
        const WORD: usize = size_of::<usize>();
        const IMPORT_DIRECTORY: usize = 24 + if WORD == 8 { 120 } else { 104 };
        let start = self.0.cast::<u8>();
        // SAFETY: the loader has gone by the same tables, which stay mapped. A slot is an aligned word that others
        // only load or store whole.
        unsafe {
            let number = |offset: usize| start.add(offset).cast::<u32>().read_unaligned() as usize;
            let header = number(0x3c);
            // A module of another word size, such as a .NET assembly, has another layout.
            let is_native = number(header + 24) & 0xffff == if WORD == 8 { 0x20b } else { 0x10b };
            let first = if is_native { number(header + IMPORT_DIRECTORY) } else { 0 };
            for library in (first..).step_by(20).take_while(|it| first != 0 && number(it + 12) != 0)
            {
                let (names, slots) = (number(library), number(library + 16));
                let entry =
                    |offset: usize| start.add(names + offset).cast::<isize>().read_unaligned();
                for offset in (0..).step_by(WORD).take_while(|it| names != 0 && entry(*it) != 0) {
                    let slot = start.add(slots + offset).cast::<AtomicUsize>();
                    // A negative one is a number, and a name follows two bytes of hint.
                    if let Ok(hint) = usize::try_from(entry(offset))
                        && CStr::from_ptr(start.add(hint + 2).cast()) == name
                        && slot.is_aligned()
                    {
                        visit(&*slot);
                    }
                }
            }
        }
    }
}

/// Keeps this code in memory, whatever the host unloads.
pub fn keep_loaded() {
    let flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN;
    // SAFETY: with that flag the pointer is only an address, and the handle is valid for the write.
    unsafe { GetModuleHandleExW(flags, keep_loaded as *const u16, &mut ptr::null_mut()) };
}

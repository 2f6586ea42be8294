//! All that sampling must know of 64-bit Arm. `x86_64.rs` has the same items, and says what they are.
//!
//! `hint 34` is `bti c`, without which a process that guards its branches could not call a function through a
//! pointer. Such a function may be jumped to only through x16 or x17.
#![allow(unused_macros, unused_imports, reason = "some are only for the preloaded library")]

use core::arch::asm;
use core::ffi::CStr;

pub const REGISTERS: usize = 33;
pub const FRAME_POINTER: usize = 29;
/// The link register.
pub const RETURN_ADDRESS: usize = 30;
pub const STACK_POINTER: usize = 31;
pub const PROGRAM_COUNTER: usize = 32;
pub const PERF_REGISTERS: [u32; REGISTERS] = [
    0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25,
    26, 27, 28, 29, 30, 31, 32,
];

pub const ELF_MACHINE: u64 = 183;
pub const IMPORT_RELOCATIONS: [u32; 2] = [1025, 1026];
pub const O_NOFOLLOW: usize = 0o100_000;
pub const USUAL_SIGNAL_STACK_BYTES: usize = if cfg!(target_env = "musl") { 12_288 } else { 16_384 };
pub const LEAST_SIGNAL_STACK_BYTES: usize = 5120;
pub const SPAWN_VERSION: &CStr = c"GLIBC_2.17";
pub const KERNEL_FOR_TIMERS: [u32; 2] = [5, 16];

pub mod number {
    pub const FGETXATTR: usize = 10;
    pub const FALLOCATE: usize = 47;
    pub const FACCESSAT: usize = 48;
    pub const OPENAT: usize = 56;
    pub const CLOSE: usize = 57;
    pub const READ: usize = 63;
    pub const PREAD: usize = 67;
    pub const NEWFSTATAT: usize = 79;
    pub const TIMER_CREATE: usize = 107;
    pub const TIMER_SETTIME: usize = 110;
    pub const TIMER_DELETE: usize = 111;
    pub const CLOCK_GETTIME: usize = 113;
    pub const SIGALTSTACK: usize = 132;
    pub const RT_SIGACTION: usize = 134;
    pub const RT_SIGRETURN: usize = 139;
    pub const GETRLIMIT: usize = 163;
    pub const PRCTL: usize = 167;
    pub const GETPID: usize = 172;
    pub const GETPPID: usize = 173;
    pub const GETUID: usize = 174;
    pub const GETEUID: usize = 175;
    pub const GETGID: usize = 176;
    pub const GETEGID: usize = 177;
    pub const GETTID: usize = 178;
    pub const MUNMAP: usize = 215;
    pub const EXECVE: usize = 221;
    pub const MMAP: usize = 222;
    pub const MPROTECT: usize = 226;
    pub const PROCESS_VM_READV: usize = 270;
    pub const SECCOMP: usize = 277;
    pub const EXECVEAT: usize = 281;
}

#[derive(Default)]
#[repr(C)]
pub struct FileStatus {
    pub device: u64,
    pub inode: u64,
    pub mode: u32,
    links: u32,
    pub owner: u32,
    group: u32,
    special_device: [u64; 2],
    pub bytes: u64,
    rest: [u64; 9],
}

#[repr(C)]
pub struct Interrupted {
    mask_and_fault_address: [u64; 18],
    registers: [u64; REGISTERS],
}

impl Interrupted {
    pub fn registers(&self) -> [u64; REGISTERS] {
        self.registers
    }
}

/// # Safety
///
/// The arguments must be what the call needs.
#[inline(always)]
pub unsafe fn system_call(number: usize, [a, b, c, d, e, f]: [usize; 6]) -> isize {
    let result;
    // SAFETY: the caller vouches for the call, which changes no other register.
    unsafe {
        asm!(
            "svc 0",
            in("x8") number,
            inlateout("x0") a => result,
            in("x1") b, in("x2") c, in("x3") d, in("x4") e, in("x5") f,
            options(nostack),
        );
    }
    result
}

pub fn has_sanitizer() -> bool {
    let addresses: usize;
    // SAFETY: it only reads the linker's entries for weak symbols, which are 0 if nothing defines them.
    unsafe {
        asm!(
            "mov {0}, 0",
            ".irp name, __asan_init, __hwasan_init, __tsan_init, __msan_init, __lsan_init",
            ".weak \\name",
            "adrp {1}, :got:\\name",
            "ldr {1}, [{1}, :got_lo12:\\name]",
            "orr {0}, {0}, {1}",
            ".endr",
            out(reg) addresses,
            out(reg) _,
            options(nostack, readonly),
        );
    }
    addresses != 0
}

#[inline(always)]
pub fn own_place() -> [u64; 3] {
    let (counter, stack, frame);
    // SAFETY: it only reads registers. Giving up the link register makes the function save it first.
    unsafe {
        asm!(
            "adr {}, .", "mov {}, sp", "mov {}, x29",
            out(reg) counter, out(reg) stack, out(reg) frame, out("x30") _,
            options(nomem, nostack, preserves_flags),
        );
    }
    [counter, stack, frame]
}

/// # Safety
///
/// `from` must be readable and `into` writable for so many `bytes`.
#[inline(always)]
pub unsafe fn copy_any(from: usize, into: *mut u8, bytes: usize) {
    // SAFETY: the caller vouches for both.
    unsafe {
        asm!(
            "b 3f",
            "2: ldp {low}, {high}, [{from}], 16",
            "stp {low}, {high}, [{into}], 16",
            "sub {bytes}, {bytes}, 16",
            "3: cmp {bytes}, 16",
            "b.hs 2b",
            "cbz {bytes}, 5f",
            "4: ldrb {low:w}, [{from}], 1",
            "strb {low:w}, [{into}], 1",
            "subs {bytes}, {bytes}, 1",
            "b.ne 4b",
            "5:",
            from = inout(reg) from => _, into = inout(reg) into => _, bytes = inout(reg) bytes => _,
            low = out(reg) _, high = out(reg) _,
            options(nostack),
        );
    }
}

/// Only the processor knows which bits a signature takes.
pub fn without_signature(mut address: u64) -> u64 {
    // SAFETY: it is `xpaclri`, which changes only this register, and does nothing on processors that cannot sign.
    unsafe { asm!("hint 7", inout("x30") address, options(pure, nomem, nostack, preserves_flags)) };
    address
}

macro_rules! on_signal {
    ($($operands:tt)*) => {
        core::arch::naked_asm!(
            "hint 34",
            "ldr w9, [x1, 8]",
            "cmp w9, {timer}",
            "b.ne 2f",
            "ldr x9, [x1, 24]",
            "adrp x10, {threads}",
            "add x10, x10, :lo12:{threads}",
            "sub x10, x9, x10",
            "cmp x10, {table_bytes}",
            "b.hs 2f",
            "ldr x9, [x9]",
            "mov x10, sp",
            "mov sp, x9",
            "stp x10, x30, [sp, -16]!",
            "bl {take_sample}",
            "ldp x10, x30, [sp]",
            "mov sp, x10",
            "ret",
            "2: adrp x16, {replaced}",
            "ldr x16, [x16, :lo12:{replaced}]",
            "cmp x16, 1",
            "b.ls 3f",
            "br x16",
            "3: ret",
            $($operands)*
        )
    };
}

macro_rules! return_from_signal {
    ($($operands:tt)*) => {
        core::arch::naked_asm!("mov x8, {call}", "svc 0", $($operands)*)
    };
}

macro_rules! begin_thread {
    ($($operands:tt)*) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "hint 34",
            "stp x29, x30, [sp, -16]!",
            ".cfi_def_cfa_offset 16",
            ".cfi_offset x30, -8",
            "bl {set_up}",
            "ldp x29, x30, [sp], 16",
            ".cfi_def_cfa_offset 0",
            ".cfi_restore x30",
            "mov x16, x0",
            "mov x0, x1",
            "br x16",
            ".cfi_endproc",
            $($operands)*
        )
    };
}

macro_rules! switch_stacks {
    () => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "hint 34",
            "sub x1, x1, 34 * 8",
            "stp x19, x20, [x1, 19 * 8]",
            "stp x21, x22, [x1, 21 * 8]",
            "stp x23, x24, [x1, 23 * 8]",
            "stp x25, x26, [x1, 25 * 8]",
            "stp x27, x28, [x1, 27 * 8]",
            "stp x29, x30, [x1, 29 * 8]",
            "mov x9, sp",
            "stp x9, x30, [x1, 31 * 8]",
            "stp x29, x30, [sp, -16]!",
            "mov x29, sp",
            ".cfi_def_cfa x29, 16",
            ".cfi_offset x29, -16",
            ".cfi_offset x30, -8",
            "mov sp, x1",
            "blr x2",
            "mov sp, x29",
            "ldp x29, x30, [sp], 16",
            ".cfi_def_cfa sp, 0",
            ".cfi_restore x29",
            ".cfi_restore x30",
            "ret",
            ".cfi_endproc",
        )
    };
}

macro_rules! with_argument_list {
    ($($operands:tt)*) => {
        core::arch::naked_asm!(
            "hint 34",
            "stp x29, x30, [sp, -80]!",
            "str x1, [sp, 24]",
            "stp x2, x3, [sp, 32]",
            "stp x4, x5, [sp, 48]",
            "stp x6, x7, [sp, 64]",
            "add x1, sp, 24",
            "bl {with_list}",
            "ldp x29, x30, [sp], 80",
            "ret",
            $($operands)*
        )
    };
}

macro_rules! syscall_through_original {
    ($($operands:tt)*) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "hint 34",
            "cmp w0, {prctl}", "b.eq 2f",
            "cmp w0, {seccomp}", "b.eq 2f",
            // As in a stub of the linker's, which the unwinder can follow.
            "adrp x16, {original}",
            "ldr x17, [x16, :lo12:{original}]",
            "br x17",
            "2: mov w0, w0",
            "b {watched}",
            ".cfi_endproc",
            $($operands)*
        )
    };
}

macro_rules! syscall_in_place_of_original {
    ($($operands:tt)*) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "hint 34",
            "mov w0, w0",
            "cmp x0, {prctl}", "b.eq 2f",
            "cmp x0, {seccomp}", "b.eq 2f",
            "cmp x0, {sigaction}", "b.eq 2f",
            "cmp x0, {sigaltstack}", "b.eq 2f",
            "cmp x0, {execve}", "b.eq 2f",
            "mov x8, x0", "mov x0, x1", "mov x1, x2", "mov x2, x3", "mov x3, x4", "mov x4, x5", "mov x5, x6",
            "svc 0",
            "cmn x0, 4095", "b.hs 3f",
            "ret",
            "2: b {watched}",
            "3: b {fail}",
            ".cfi_endproc",
            $($operands)*
        )
    };
}

macro_rules! define_weak_sigaltstack {
    ($hook:path) => {
        core::arch::global_asm!(".weak sigaltstack", "sigaltstack: b {}", sym $hook);
    };
}

pub(crate) use {
    begin_thread, define_weak_sigaltstack, on_signal, return_from_signal, switch_stacks,
    syscall_in_place_of_original, syscall_through_original, with_argument_list,
};

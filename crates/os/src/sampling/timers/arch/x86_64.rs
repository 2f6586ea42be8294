//! All that sampling must know of x86-64. `aarch64.rs` has the same items.
//!
//! The macros are the bodies of naked functions, whose callers say what each is for.
#![allow(unused_macros, unused_imports, reason = "some are only for the preloaded library")]

use core::arch::asm;
use core::ffi::CStr;

/// DWARF's numbers for the registers. The last is the program counter.
pub const REGISTERS: usize = 17;
pub const FRAME_POINTER: usize = 6;
pub const STACK_POINTER: usize = 7;
pub const PROGRAM_COUNTER: usize = 16;
/// Where the tables for unwinding have the return address.
pub const RETURN_ADDRESS: usize = PROGRAM_COUNTER;
/// perf's number for each register.
pub const PERF_REGISTERS: [u32; REGISTERS] =
    [0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 8];

pub const ELF_MACHINE: u64 = 62;
/// `GLOB_DAT` and `JUMP_SLOT`.
pub const IMPORT_RELOCATIONS: [u32; 2] = [6, 7];
pub const O_NOFOLLOW: usize = 0o400_000;
/// `SIGSTKSZ`, and the least that the kernel takes.
pub const USUAL_SIGNAL_STACK_BYTES: usize = 8192;
pub const LEAST_SIGNAL_STACK_BYTES: usize = 2048;
/// The newest version of glibc's `posix_spawn`.
pub const SPAWN_VERSION: &CStr = c"GLIBC_2.15";
/// From this version of Linux on, a CPU timer fires on the way back to user code.
pub const KERNEL_FOR_TIMERS: [u32; 2] = [5, 10];

pub mod number {
    pub const READ: usize = 0;
    pub const CLOSE: usize = 3;
    pub const MMAP: usize = 9;
    pub const MPROTECT: usize = 10;
    pub const MUNMAP: usize = 11;
    pub const RT_SIGACTION: usize = 13;
    pub const RT_SIGRETURN: usize = 15;
    pub const PREAD: usize = 17;
    pub const GETPID: usize = 39;
    pub const EXECVE: usize = 59;
    pub const GETRLIMIT: usize = 97;
    pub const GETUID: usize = 102;
    pub const GETGID: usize = 104;
    pub const GETEUID: usize = 107;
    pub const GETEGID: usize = 108;
    pub const GETPPID: usize = 110;
    pub const SIGALTSTACK: usize = 131;
    pub const PRCTL: usize = 157;
    pub const GETTID: usize = 186;
    pub const FGETXATTR: usize = 193;
    pub const TIMER_CREATE: usize = 222;
    pub const TIMER_SETTIME: usize = 223;
    pub const TIMER_DELETE: usize = 226;
    pub const CLOCK_GETTIME: usize = 228;
    pub const OPENAT: usize = 257;
    pub const NEWFSTATAT: usize = 262;
    pub const FACCESSAT: usize = 269;
    pub const FALLOCATE: usize = 285;
    pub const PROCESS_VM_READV: usize = 310;
    pub const SECCOMP: usize = 317;
    pub const EXECVEAT: usize = 322;
}

/// `struct stat`.
#[derive(Default)]
#[repr(C)]
pub struct FileStatus {
    pub device: u64,
    pub inode: u64,
    links: u64,
    pub mode: u32,
    pub owner: u32,
    group: u64,
    special_device: u64,
    pub bytes: u64,
    rest: [u64; 11],
}

/// What follows the signal stack in a `ucontext_t`: r8 to r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp and rip.
#[repr(C)]
pub struct Interrupted([u64; REGISTERS]);

impl Interrupted {
    pub fn registers(&self) -> [u64; REGISTERS] {
        let [r8, r9, r10, r11, r12, r13, r14, r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp, rip] =
            self.0;
        [rax, rdx, rcx, rbx, rsi, rdi, rbp, rsp, r8, r9, r10, r11, r12, r13, r14, r15, rip]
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
            "syscall",
            inlateout("rax") number => result,
            in("rdi") a, in("rsi") b, in("rdx") c, in("r10") d, in("r8") e, in("r9") f,
            lateout("rcx") _, lateout("r11") _,
            options(nostack),
        );
    }
    result
}

/// Whether a sanitizer's runtime is in this process.
pub fn has_sanitizer() -> bool {
    let addresses: usize;
    // SAFETY: it only reads the linker's entries for weak symbols, which are 0 if nothing defines them.
    unsafe {
        asm!(
            ".weak __asan_init, __tsan_init, __msan_init, __lsan_init",
            "mov {0}, [rip + __asan_init@GOTPCREL]",
            "or {0}, [rip + __tsan_init@GOTPCREL]",
            "or {0}, [rip + __msan_init@GOTPCREL]",
            "or {0}, [rip + __lsan_init@GOTPCREL]",
            out(reg) addresses,
            options(nostack, readonly),
        );
    }
    addresses != 0
}

/// The program counter, the stack pointer and the frame pointer of the function that this is inlined in.
#[inline(always)]
pub fn own_place() -> [u64; 3] {
    let (counter, stack, frame);
    // SAFETY: it only reads registers.
    unsafe {
        asm!(
            "lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp",
            out("rax") counter, out("rcx") stack, out("rdx") frame,
            options(nomem, nostack, preserves_flags),
        );
    }
    [counter, stack, frame]
}

/// Copies bytes that Rust may take for uninitialised. What it writes is initialised.
///
/// # Safety
///
/// `from` must be readable and `into` writable for so many `bytes`.
#[inline(always)]
pub unsafe fn copy_any(from: usize, into: *mut u8, bytes: usize) {
    // SAFETY: the caller vouches for both.
    unsafe {
        asm!(
            "rep movsb",
            inout("rcx") bytes => _, inout("rsi") from => _, inout("rdi") into => _,
            options(nostack, preserves_flags),
        );
    }
}

/// Return addresses are not signed here.
pub fn without_signature(address: u64) -> u64 {
    address
}

macro_rules! on_signal {
    ($($operands:tt)*) => {
        core::arch::naked_asm!(
            "cmp dword ptr [rsi + 8], {timer}",
            "jne 2f",
            "mov rax, [rsi + 24]",
            "lea rcx, [rip + {threads}]",
            "mov r8, rax",
            "sub r8, rcx",
            "cmp r8, {table_bytes}",
            "jae 2f",
            "mov rcx, rsp",
            "mov rsp, [rax]",
            "push rcx",
            "push rcx",
            "call {take_sample}",
            "pop rsp",
            "ret",
            // 0 and 1 are `SIG_DFL` and `SIG_IGN`.
            "2: mov rax, [rip + {replaced}]",
            "cmp rax, 1",
            "jbe 3f",
            "jmp rax",
            "3: ret",
            $($operands)*
        )
    };
}

macro_rules! return_from_signal {
    ($($operands:tt)*) => {
        core::arch::naked_asm!("mov rax, {call}", "syscall", $($operands)*)
    };
}

macro_rules! begin_thread {
    ($($operands:tt)*) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "push rax",
            ".cfi_adjust_cfa_offset 8",
            "call {set_up}",
            "pop rcx",
            ".cfi_adjust_cfa_offset -8",
            "mov rdi, rdx",
            "jmp rax",
            ".cfi_endproc",
            $($operands)*
        )
    };
}

macro_rules! switch_stacks {
    () => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "sub rsi, 18 * 8",
            "mov [rsi + 3 * 8], rbx",
            "mov [rsi + 6 * 8], rbp",
            "mov [rsi + 12 * 8], r12",
            "mov [rsi + 13 * 8], r13",
            "mov [rsi + 14 * 8], r14",
            "mov [rsi + 15 * 8], r15",
            "lea rax, [rsp + 8]",
            "mov [rsi + 7 * 8], rax",
            "mov rax, [rsp]",
            "mov [rsi + 16 * 8], rax",
            "push rbp",
            ".cfi_adjust_cfa_offset 8",
            ".cfi_offset rbp, -16",
            "mov rbp, rsp",
            ".cfi_def_cfa_register rbp",
            "mov rsp, rsi",
            "call rdx",
            "leave",
            ".cfi_def_cfa rsp, 8",
            "ret",
            ".cfi_endproc",
        )
    };
}

macro_rules! with_argument_list {
    ($($operands:tt)*) => {
        core::arch::naked_asm!(
            "pop rax",
            "push r9", "push r8", "push rcx", "push rdx", "push rsi",
            "mov rsi, rsp",
            "push rax",
            "call {with_list}",
            "pop rcx",
            "add rsp, 40",
            "push rcx",
            "ret",
            $($operands)*
        )
    };
}

macro_rules! syscall_through_original {
    ($($operands:tt)*) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "cmp rdi, {prctl}", "je {watched}",
            "cmp rdi, {seccomp}", "je {watched}",
            "jmp [rip + {original}]",
            ".cfi_endproc",
            $($operands)*
        )
    };
}

macro_rules! syscall_in_place_of_original {
    ($($operands:tt)*) => {
        core::arch::naked_asm!(
            ".cfi_startproc",
            "cmp rdi, {prctl}", "je {watched}",
            "cmp rdi, {seccomp}", "je {watched}",
            "cmp rdi, {sigaction}", "je {watched}",
            "cmp rdi, {sigaltstack}", "je {watched}",
            "cmp rdi, {execve}", "je {watched}",
            "mov rax, rdi", "mov rdi, rsi", "mov rsi, rdx", "mov rdx, rcx",
            "mov r10, r8", "mov r8, r9", "mov r9, [rsp + 8]",
            "syscall",
            "mov rdi, rax",
            "cmp rax, -4095", "jae {fail}",
            "ret",
            ".cfi_endproc",
            $($operands)*
        )
    };
}

macro_rules! define_weak_sigaltstack {
    ($hook:path) => {
        core::arch::global_asm!(".weak sigaltstack", "sigaltstack: jmp {}", sym $hook);
    };
}

pub(crate) use {
    begin_thread, define_weak_sigaltstack, on_signal, return_from_signal, switch_stacks,
    syscall_in_place_of_original, syscall_through_original, with_argument_list,
};

//! Sampling by signal: a timer on each thread's CPU time, and a handler that only copies.
//!
//! The same code runs in a program that samples itself and in the library that `solco record` preloads.
//! So it uses nothing but `core` and the C library, and it neither allocates nor locks.
//!
//! The program must not notice it:
//!
//! - A CPU timer fires as its thread returns to user code, so it interrupts no system call.
//! - The signal is one that the C library keeps for itself. A program cannot block it, wait for it or
//!   handle it, and the library's own handler still gets what is meant for it.
//! - The kernel writes kilobytes of registers for each signal, which may not fit where the thread is
//!   running. So each thread gets a signal stack of solco's. `hooks` sees threads start, and sees the
//!   program set signal stacks.

#[cfg_attr(target_arch = "aarch64", path = "arch/aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "arch/x86_64.rs")]
pub mod arch;
pub mod executable;
pub mod handler;
pub mod hooks;
pub mod mailbox;
pub mod mappings;
pub mod settings;
pub mod stacks;
pub mod sys;
pub mod threads;

//! The functions of the C library that this library stands in for. Each has the original's contract.
#![allow(clippy::missing_safety_doc)]

use core::ffi::{CStr, c_char, c_int, c_void};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Acquire, Release};

use crate::environment::{List, environ};
use crate::exec::Program;
use crate::process;
use crate::shell::Wrapped;
use crate::timers::arch;
use crate::timers::executable::Obstacle;
use crate::timers::hooks::{self, Original};
use crate::timers::stacks::SignalStack;
use crate::timers::sys::{self, AT_EMPTY_PATH, AT_FDCWD, address, number};

static THRD_CREATE: Original = Original::new();
static SETUID: Original = Original::new();
static SETREUID: Original = Original::new();
static SETRESUID: Original = Original::new();
static EXECVPE: Original = Original::new();
static POSIX_SPAWN: Original = Original::new();
static POSIX_SPAWNP: Original = Original::new();
static SYSTEM: Original = Original::new();
static POPEN: Original = Original::new();

/// The constructor calls it, since it is not safe after `vfork`. With a sanitizer, the first hook does.
pub fn find_originals() {
    unsafe extern "C" {
        fn dlsym(from: usize, name: *const c_char) -> usize;
        fn dlvsym(from: usize, name: *const c_char, version: *const c_char) -> usize;
    }
    const RTLD_NEXT: usize = usize::MAX;
    static ARE_FOUND: AtomicBool = AtomicBool::new(false);
    if ARE_FOUND.load(Acquire) {
        return;
    }
    // SAFETY: the names end in NULs.
    unsafe {
        for (original, name) in [
            (&hooks::PTHREAD_CREATE, c"pthread_create"),
            (&hooks::SIGALTSTACK, c"sigaltstack"),
            (&THRD_CREATE, c"thrd_create"),
            (&SETUID, c"setuid"),
            (&SETREUID, c"setreuid"),
            (&SETRESUID, c"setresuid"),
            (&hooks::DLCLOSE, c"dlclose"),
            (&EXECVPE, c"execvpe"),
            (&SYSTEM, c"system"),
            (&POPEN, c"popen"),
        ] {
            original.set(dlsym(RTLD_NEXT, name.as_ptr()));
        }
        // Before glibc 2.36, `dlsym` gives an older version of these, which behaves differently.
        for (original, name) in [(&POSIX_SPAWN, c"posix_spawn"), (&POSIX_SPAWNP, c"posix_spawnp")] {
            original.set(dlvsym(RTLD_NEXT, name.as_ptr(), arch::SPAWN_VERSION.as_ptr()));
        }
    }
    ARE_FOUND.store(true, Release);
}

/// Exports hooks that the library shares with programs that sample themselves.
macro_rules! export_hooks {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($argument: $type),*) -> c_int {
            find_originals();
            // SAFETY: the contract is the same, and the original is known.
            unsafe { hooks::$name($($argument),*) }
        }
    )*};
}

export_hooks! {
    pthread_create(id: *mut c_void, attributes: *const c_void, function: usize, argument: usize);
    sigaltstack(new: *const SignalStack, old: *mut SignalStack);
    dlclose(library: *mut c_void);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn thrd_create(id: usize, function: usize, argument: usize) -> c_int {
    type Create = unsafe extern "C" fn(usize, usize, usize) -> c_int;
    find_originals();
    // SAFETY: the caller vouches for the arguments, and that is the original's type.
    let create =
        |function, argument| unsafe { THRD_CREATE.get::<Create>()(id, function, argument) };
    hooks::start_thread(function, argument, create)
}

macro_rules! export_user_changes {
    ($($name:ident($($user:ident),*), $original:ident;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($user: u32),*) -> c_int {
            find_originals();
            // SAFETY: that is the original's type.
            let original = unsafe { $original.get::<extern "C" fn($($user: u32),*) -> c_int>() };
            process::change_user(|| original($($user),*))
        }
    )*};
}

export_user_changes! {
    setuid(user), SETUID;
    setreuid(real, effective), SETREUID;
    setresuid(real, effective, saved), SETRESUID;
}

/// The kernel refuses a null path, and the caller should hear that from it.
unsafe fn text<'a>(pointer: *const c_char) -> &'a CStr {
    // SAFETY: the caller vouches for a pointer that is not null.
    if pointer.is_null() { c"" } else { unsafe { CStr::from_ptr(pointer) } }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execve(path: *const c_char, arguments: List, environment: List) -> c_int {
    // SAFETY: the caller vouches for the arguments.
    unsafe {
        Program::At(AT_FDCWD, text(path)).start(environment, |environment| {
            let arguments = [address(path), address(arguments), address(environment)];
            sys::as_in_c(sys::call(number::EXECVE, arguments)) as c_int
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execveat(
    folder: c_int,
    path: *const c_char,
    arguments: List,
    environment: List,
    flags: c_int,
) -> c_int {
    // SAFETY: the caller vouches for the arguments.
    unsafe {
        Program::At(folder, text(path)).start(environment, |environment| {
            let (path, arguments, environment) =
                (address(path), address(arguments), address(environment));
            let arguments = [folder as usize, path, arguments, environment, flags as usize];
            sys::as_in_c(sys::call(number::EXECVEAT, arguments)) as c_int
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn fexecve(file: c_int, arguments: List, environment: List) -> c_int {
    const EINVAL: c_int = 22;
    if file < 0 || arguments.is_null() || environment.is_null() {
        return sys::as_in_c(Err(EINVAL)) as c_int;
    }
    // SAFETY: the caller vouches for the arguments.
    unsafe { execveat(file, c"".as_ptr(), arguments, environment, AT_EMPTY_PATH as c_int) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execvpe(name: *const c_char, arguments: List, environment: List) -> c_int {
    type Exec = unsafe extern "C" fn(*const c_char, List, List) -> c_int;
    find_originals();
    // SAFETY: the caller vouches for the arguments, and that is the original's type.
    unsafe {
        let exec = |environment| EXECVPE.get::<Exec>()(name, arguments, environment);
        Program::InPath(text(name)).start(environment, exec)
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execv(path: *const c_char, arguments: List) -> c_int {
    // SAFETY: the caller vouches for the arguments.
    unsafe { execve(path, arguments, environ) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn execvp(name: *const c_char, arguments: List) -> c_int {
    // SAFETY: the caller vouches for the arguments.
    unsafe { execvpe(name, arguments, environ) }
}

unsafe extern "C" fn execv_with_environment_last(path: *const c_char, arguments: List) -> c_int {
    // SAFETY: the caller of `execle` has put the environment after the null pointer that ends the arguments.
    unsafe {
        let count = (0..).take_while(|index| !(*arguments.add(*index)).is_null()).count();
        execve(path, arguments, (*arguments.add(count + 1)).cast())
    }
}

/// Exports functions that take any number of arguments. Each puts those that came in registers below those
/// on the stack, which makes a list of them.
macro_rules! export_variadic {
    ($($name:ident => $with_list:ident;)*) => {$(
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            arch::with_argument_list!(with_list = sym $with_list);
        }
    )*};
}

export_variadic! {
    execl => execv;
    execlp => execvp;
    execle => execv_with_environment_last;
}

macro_rules! export_spawn {
    ($($name:ident, $original:ident, $program:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            pid: usize,
            path: *const c_char,
            actions: usize,
            attributes: usize,
            arguments: List,
            environment: List,
        ) -> c_int {
            type Spawn = unsafe extern "C" fn(usize, *const c_char, usize, usize, List, List) -> c_int;
            find_originals();
            // SAFETY: the caller vouches for the arguments, and that is the original's type.
            unsafe {
                $program(text(path)).start(environment, |environment| {
                    $original.get::<Spawn>()(pid, path, actions, attributes, arguments, environment)
                })
            }
        }
    )*};
}

export_spawn! {
    posix_spawn, POSIX_SPAWN, |path| Program::At(AT_FDCWD, path);
    posix_spawnp, POSIX_SPAWNP, Program::InPath;
}

/// Calls `run` with the command that stands in for `command`.
unsafe fn with_wrapped<T>(command: *const c_char, run: impl FnOnce(*const c_char) -> T) -> T {
    find_originals();
    // SAFETY: the caller vouches for the command.
    let wrapped = (!command.is_null()).then(|| Wrapped::new(unsafe { text(command) })).flatten();
    run(wrapped.as_ref().map_or(command, Wrapped::as_ptr))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn system(command: *const c_char) -> c_int {
    type System = unsafe extern "C" fn(*const c_char) -> c_int;
    // SAFETY: the caller vouches for the command, and that is the original's type.
    unsafe { with_wrapped(command, |command| SYSTEM.get::<System>()(command)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn popen(command: *const c_char, mode: usize) -> usize {
    type Open = unsafe extern "C" fn(*const c_char, usize) -> usize;
    // SAFETY: the caller vouches for the arguments, and that is the original's type.
    unsafe { with_wrapped(command, |command| POPEN.get::<Open>()(command, mode)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn prctl(option: c_int, a: usize, b: usize, c: usize, d: usize) -> c_int {
    // SAFETY: the caller vouches for the arguments.
    unsafe { watched_call(number::PRCTL, option as usize, a, b, c, d) as c_int }
}

/// The system calls that matter to the timers. None of them has a sixth argument.
unsafe extern "C" fn watched_call(
    call: usize,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
) -> isize {
    if hooks::ends_timers(call, [a, b, c]) && process::has_own_memory() {
        process::give_up(Obstacle::OwnSandbox);
    }
    let pointer = core::ptr::with_exposed_provenance_mut::<c_void>;
    // SAFETY: the caller vouches for the arguments.
    unsafe {
        match call {
            number::SIGALTSTACK => sigaltstack(pointer(a).cast(), pointer(b).cast()) as isize,
            number::EXECVE => {
                execve(pointer(a).cast(), pointer(b).cast(), pointer(c).cast()) as isize
            }
            _ => sys::as_in_c(sys::call(call, [a, b, c, d, e])),
        }
    }
}

/// It has no frame, as the original has none: a call such as `clone` may return on another stack.
#[unsafe(no_mangle)]
#[unsafe(naked)]
unsafe extern "C" fn syscall() {
    extern "C" fn fail(result: isize) -> isize {
        sys::as_in_c(Err(-result as c_int))
    }
    arch::syscall_in_place_of_original!(
        prctl = const number::PRCTL,
        seccomp = const number::SECCOMP,
        sigaction = const number::RT_SIGACTION,
        sigaltstack = const number::SIGALTSTACK,
        execve = const number::EXECVE,
        watched = sym watched_call,
        fail = sym fail,
    );
}

//! The program that the tests of stacks and thread states sample. It uses the environment's session.
#![allow(unsafe_code)]

#[cfg(not(target_os = "linux"))]
fn main() {}

#[cfg(target_os = "linux")]
fn main() {
    linux::main();
}

#[cfg(target_os = "linux")]
mod linux {
    use std::ffi::{CString, c_int};
    use std::hint::black_box;
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
    use std::sync::{Barrier, Mutex};
    use std::thread;
    use std::time::Duration;

    use solco::{SessionBuilder, Triggers, trace_event, trace_frame};

    fn cpu_micros() -> u64 {
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: `time` is valid for the write.
        unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
        time.tv_sec as u64 * 1_000_000 + time.tv_nsec as u64 / 1000
    }

    /// Repeats `work` for so much CPU time, however loaded the machine is.
    ///
    /// It reads the clock seldom. On a busy machine that call gives up the CPU between the kernel's ticks,
    /// which are the only moments at which a timer samples.
    fn repeat_for(millis: u64, mut work: impl FnMut()) {
        let (start, mut done, mut next) = (cpu_micros(), 0, 2000);
        loop {
            (0..next).for_each(|_| work());
            let used = (cpu_micros() - start).max(1);
            let Some(left) = (1000 * millis).checked_sub(used) else { return };
            done += next;
            next = (done * left / used).clamp(2000, 16 * done);
        }
    }

    #[inline(never)]
    fn burn(millis: u64) {
        repeat_for(millis, || _ = black_box(black_box(3_u64).pow(7)));
        stay_on_stack();
    }

    /// An optimised function that ends in a call would leave the stack before it.
    #[inline(always)]
    fn stay_on_stack() {
        black_box(0);
    }

    #[inline(always)]
    fn inlined(millis: u64) {
        burn(millis); // The line that the test looks for.
    }

    #[inline(never)]
    fn three_parts() {
        inlined(27);
        stay_on_stack();
    }

    #[inline(never)]
    fn one_part() {
        burn(9);
        stay_on_stack();
    }

    fn named<T: Send>(name: &str, work: impl FnOnce() -> T + Send) -> T {
        let builder = thread::Builder::new().name(name.to_owned()).stack_size(16 << 20);
        thread::scope(|threads| builder.spawn_scoped(threads, work).unwrap().join().unwrap())
    }

    #[inline(never)]
    fn recurse(depth: usize) {
        if depth == 0 {
            burn(150)
        } else {
            recurse(black_box(depth - 1))
        }
        black_box(depth);
    }

    #[inline(never)]
    fn large_frame() {
        let mut room = [0_u8; 200_000];
        burn(150);
        black_box(&mut room);
    }

    extern "C" fn in_handler(_: c_int) {
        burn(150);
        stay_on_stack();
    }

    #[inline(never)]
    fn interrupted() {
        // SAFETY: the handler only computes and reads a clock.
        unsafe {
            libc::signal(libc::SIGUSR1, in_handler as *const () as usize);
            libc::raise(libc::SIGUSR1);
        }
        stay_on_stack();
    }

    fn call_library(path: &str) {
        let path = CString::new(path).unwrap();
        // SAFETY: the test made the library, whose `work` takes and returns nothing.
        unsafe {
            let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
            let work: extern "C" fn() = std::mem::transmute(libc::dlsym(library, c"work".as_ptr()));
            let end = cpu_micros() + 200_000;
            while cpu_micros() < end {
                work();
            }
            libc::dlclose(library);
        }
    }

    fn rough() {
        named("shallow", || recurse(300));
        named("deep", || recurse(20_000));
        named("large", large_frame);
        named("malloc", || repeat_for(200, || drop(black_box(Vec::<u8>::with_capacity(2000)))));
        named("handler", interrupted);
        (0..200).for_each(|_| named("brief", || burn(1)));
        // SAFETY: the child only computes.
        unsafe {
            if libc::fork() == 0 {
                one_part();
                libc::_exit(0);
            }
            let mut status = -1;
            assert!(libc::wait(&mut status) > 0 && status == 0);
        }
        let all = Barrier::new(1001);
        thread::scope(|threads| {
            (0..1000).for_each(|_| drop(threads.spawn(|| all.wait())));
            named("among many", || burn(200));
            all.wait();
        });
    }

    /// Fails if a call is interrupted, or if its own handler is replaced or called.
    fn guarded() {
        static CALLS: AtomicU64 = AtomicU64::new(0);
        extern "C" fn count(_: c_int) {
            CALLS.fetch_add(1, Relaxed);
        }
        let handler = count as *const () as usize;
        // SAFETY: the pointers are valid, and the handler only counts.
        unsafe {
            let (poll, mut event) = (libc::epoll_create1(0), std::mem::zeroed());
            for _ in 0..300 {
                burn(1);
                assert_eq!(libc::epoll_wait(poll, &mut event, 1, 1), 0, "it was interrupted");
            }
            libc::signal(libc::SIGURG, handler);
            (poll + 1..256)
                .for_each(|number| _ = number != own_trace() && libc::close(number) == 0);
            named("afterwards", || burn(400));
            assert!(CALLS.load(Relaxed) == 0 && libc::signal(libc::SIGURG, handler) == handler);
        }
    }

    /// Fails if it gets a signal.
    fn waits_for_signals() {
        // SAFETY: the pointers are valid.
        unsafe {
            let mut all = std::mem::zeroed();
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_BLOCK, &all, std::ptr::null_mut());
            for _ in 0..4 {
                let patience = libc::timespec { tv_sec: 0, tv_nsec: 400_000_000 };
                assert_eq!(libc::sigtimedwait(&all, std::ptr::null_mut(), &patience), -1);
                burn(30);
            }
        }
    }

    /// Closing this one would be a problem of another kind.
    fn own_trace() -> c_int {
        let trace =
            std::env::var_os("SOLCO_TRACE").and_then(|path| std::fs::canonicalize(path).ok());
        (0..256)
            .find(|number| std::fs::read_link(format!("/proc/self/fd/{number}")).ok() == trace)
            .unwrap_or(0)
    }

    #[inline(never)]
    fn waits_for_reply() {
        thread::sleep(Duration::from_millis(600));
        stay_on_stack();
    }

    static LOCKS: [Mutex<()>; 2] = [Mutex::new(()), Mutex::new(())];
    static BOTH: Barrier = Barrier::new(2);

    #[inline(never)]
    fn deposit() {
        drop((LOCKS[0].lock(), BOTH.wait(), LOCKS[1].lock()));
    }

    #[inline(never)]
    fn withdraw() {
        drop((LOCKS[1].lock(), BOTH.wait(), LOCKS[0].lock()));
    }

    pub fn main() {
        let arguments: Vec<String> = std::env::args().skip(1).collect();
        let mut builder = SessionBuilder::from_env().unwrap();
        if arguments[0] == "frames" {
            let triggers =
                Triggers::new(&arguments[1]).on_slow("frame", Duration::from_millis(140));
            builder = builder.triggers(triggers);
        }
        let session = builder.start().unwrap();
        match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["shares", rounds] => {
                trace_event!("t", "whole");
                named("untraced", || {
                    for _ in 0..rounds.parse().unwrap() {
                        three_parts();
                        one_part();
                    }
                });
            }
            ["rough"] => rough(),
            ["guarded"] => guarded(),
            ["sigwait"] => named("waiter", waits_for_signals),
            ["reload", path, next] => {
                named("before", || call_library(path));
                // Past the samples that wait, and into the same inode.
                session.flush().unwrap();
                std::fs::write(path, std::fs::read(next).unwrap()).unwrap();
                thread::sleep(Duration::from_millis(50));
                named("after", || call_library(path));
            }
            ["libraries", ..] => arguments[1..]
                .iter()
                .for_each(|path| named(path.rsplit('/').next().unwrap(), || call_library(path))),
            ["states"] => named("worker", || {
                trace_event!("t", "request");
                burn(100);
                waits_for_reply();
            }),
            ["frames", _] => {
                trace_frame!("t", "frame");
                recurse(1);
                trace_frame!("t", "frame");
            }
            ["deadlock"] | ["busy"] => {
                let work = if arguments[0] == "busy" {
                    vec![(|| burn(600_000)) as fn()]
                } else {
                    vec![deposit, withdraw]
                };
                work.into_iter().for_each(|work| drop(thread::spawn(work)));
                println!("ready");
                std::io::stdin().lines().for_each(drop);
            }
            _ => panic!("unknown arguments"),
        }
        let report = session.finish().unwrap();
        let (sampling, problems) =
            (report.sampling.map(|it| it.to_string()), report.problems.join("\n"));
        println!("{}\n{problems}", sampling.unwrap_or_default());
    }
}

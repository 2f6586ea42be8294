//! Programs that sampling could crash, starve or bloat.

use std::path::Path;
use std::process::Command;

use solco_test_support::eventually;
use solco_test_support::sampling::heap_bytes;
use tempfile::tempdir;

use super::{
    BURN, Perf, assert_mostly, both_ways, command_in, compile, load, recorder, with_guest,
};
use crate::Running;

fn host(folder: &Path, source: &str) -> std::path::PathBuf {
    let headers =
        "assert dlfcn pthread signal stdio stdlib string sys/mman sys/prctl ucontext unistd";
    let includes = headers.split(' ').map(|name| format!("#include <{name}.h>\n"));
    let guest = "__attribute__((weak)) void guest_allocate(void), guest_trace(void);\n";
    let source = [BURN, &includes.collect::<String>(), guest, source].concat();
    // Binding a function at its first call takes kilobytes of stack.
    compile(folder, "host", &source, &["-pthread", "-fPIE", "-pie", "-Wl,-z,now"])
}

both_ways!(small_stacks_and_signal_stacks_of_the_programs_own_are_enough);
fn small_stacks_and_signal_stacks_of_the_programs_own_are_enough(perf: Perf) {
    let folder = tempdir().unwrap();
    let source = r#"
        /* With no access on either side. */
        char *fenced(size_t bytes) {
            size_t page = getpagesize();
            char *start = mmap(0, bytes + 3 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
            mprotect(start + page, bytes, PROT_READ | PROT_WRITE);
            return start + page;
        }
        void work(void) { burn(150); if (guest_allocate) guest_allocate(); }
        void only_burn(void) { burn(150); __asm__(""); }
        void on_stack(size_t bytes, void (*function)(void)) {
            ucontext_t back, there;
            getcontext(&there);
            there.uc_stack = (stack_t){.ss_sp = fenced(4096), .ss_size = bytes};
            there.uc_link = &back;
            makecontext(&there, function, 0);
            swapcontext(&back, &there);
        }
        void *little_left(void *name) { prctl(PR_SET_NAME, name); on_stack(512, only_burn); return 0; }
        void *self_made(void *name) { prctl(PR_SET_NAME, name); on_stack(4096, work); return 0; }
        void handler(int signal) { burn(50); }
        void *own_signals(void *name) {
            prctl(PR_SET_NAME, name);
            stack_t before, own = {.ss_sp = fenced(16384), .ss_size = sysconf(_SC_MINSIGSTKSZ) + 512};
            assert(sigaltstack(&own, &before) == 0 && before.ss_flags == SS_DISABLE);
            sigaction(SIGHUP, &(struct sigaction){.sa_handler = handler, .sa_flags = SA_ONSTACK | SA_NODEFER}, 0);
            raise(SIGHUP);
            work();
            return 0;
        }
        void *tiny_signals(void *name) {
            prctl(PR_SET_NAME, name);
            sigaltstack(&(stack_t){.ss_sp = fenced(4096), .ss_size = 2048}, 0);
            burn(150);
            return 0;
        }
        void *freed_signals(void *name) {
            prctl(PR_SET_NAME, name);
            stack_t seen, own = {.ss_sp = fenced(65536), .ss_size = 65536};
            assert(!sigaltstack(&own, 0) && !sigaltstack(0, &seen) && seen.ss_sp == own.ss_sp);
            munmap(own.ss_sp, own.ss_size);
            burn(150);
            return 0;
        }
        /* Some libraries find a new stack in this way. */
        char *volatile found;
        void note_stack(int signal) { found = __builtin_frame_address(0); }
        void *coroutine(void *name) {
            stack_t own = {.ss_sp = fenced(65536), .ss_size = 65536};
            sigaction(SIGUSR2, &(struct sigaction){.sa_handler = note_stack, .sa_flags = SA_ONSTACK}, 0);
            sigaltstack(&own, 0);
            raise(SIGUSR2);
            assert((size_t)(found - (char *)own.ss_sp) < own.ss_size);
            return 0;
        }
        void run(void *(*function)(void *), char *name) {
            pthread_t thread;
            pthread_create(&thread, 0, function, name);
            pthread_join(thread, 0);
        }
        int main(void) {
            run(little_left, "little left");
            run(self_made, "self-made");
            run(own_signals, "own signals");
            run(tiny_signals, "tiny signals");
            run(freed_signals, "freed signals");
            run(coroutine, "coroutine");
        }"#;
    let program = host(folder.path(), source);
    Perf::Allowed.run(&mut Command::new(&program));
    for is_inside in [false, true] {
        let out = tempdir().unwrap();
        match is_inside {
            true => perf.run(with_guest(&mut Command::new(&program), out.path())),
            false => perf.run(recorder(out.path()).arg(&program)),
        };
        let mut trace = load(out.path().join("trace"));
        for thread in ["little left", "self-made", "own signals", "tiny signals", "freed signals"] {
            assert_mostly(&mut trace, thread, "*burn>*");
        }
        assert_eq!(heap_bytes(&mut trace, "guest_allocate").0 > 50 << 20, is_inside);
    }
}

#[test]
#[ignore = "needs the trace processor"]
fn a_service_under_systemds_filter_lives_and_is_sampled_by_timers() {
    let folder = tempdir().unwrap();
    let source =
        "int main(void) { burn(200); if (guest_allocate) guest_allocate(); usleep(100000); }";
    let (program, path) = (host(folder.path(), source), folder.path().join("trace"));
    let check = |thread| {
        let mut trace = load(&path);
        assert_mostly(&mut trace, thread, "_start>*main>burn>*");
        assert_eq!(
            trace.count("track where name = 'solco: samples a second, by timer and signal'"),
            1
        );
    };
    Perf::Fatal.run(with_guest(&mut Command::new(&program), folder.path()));
    check("main");
    Perf::Fatal.run(recorder(folder.path()).arg(&program));
    check("host");

    let (mut command, buffer) = (Command::new(&program), folder.path().join("buffer"));
    with_guest(&mut command, folder.path()).env_remove("SOLCO_TRACE").env("SOLCO_BUFFER", &buffer);
    Perf::Fatal.run(&mut command);
    assert_mostly(&mut load(crate::snapshot(&buffer)), "main", "_start>*main>burn>*");
}

#[test]
fn a_program_that_sets_up_a_filter_of_its_own_lives() {
    let folder = tempdir().unwrap();
    let source = "#include <linux/filter.h>
        #include <linux/seccomp.h>
        #include <sys/syscall.h>
        int main(void) {
            struct sock_filter steps[] = {
                {0x20}, {0x15, 0, 1, SYS_process_vm_readv}, {6, 0, 0, SECCOMP_RET_KILL_PROCESS}, {6, 0, 0, SECCOMP_RET_ALLOW}};
            prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
            assert(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &(struct sock_fprog){4, steps}) == 0);
            burn(100);
            if (guest_allocate) guest_allocate();
        }";
    let program = host(folder.path(), source);
    let said = Perf::Denied.run(recorder(folder.path()).arg(&program));
    assert!(said.contains("it has set up a sandbox"), "{said}");
    let said = Perf::Denied.run(with_guest(&mut Command::new(&program), folder.path()));
    assert!(said.contains("the program set up a seccomp filter"), "{said}");
}

both_ways!(a_client_takes_few_of_a_thread_pools_descriptors);
fn a_client_takes_few_of_a_thread_pools_descriptors(perf: Perf) {
    let source = r#"
        void *idle(void *none) { for (;;) pause(); }
        void *busy(void *none) { prctl(PR_SET_NAME, "busy"); for (;;) burn(1000); }
        int main(void) {
            pthread_t thread;
            for (int i = 0; i < 100; i++) pthread_create(&thread, 0, i ? idle : busy, 0);
            puts("ready");
            fflush(stdout);
            getchar();
        }"#;
    let folder = tempdir().unwrap();
    let mut command = Command::new(host(folder.path(), source));
    command.env("LD_PRELOAD", super::guest_path()).env("SOLCO_LISTEN", "1");
    command.env("SOLCO_SOCKET_DIR", folder.path().join("sockets"));
    let (host, _) = Running::start(perf.apply(&mut command));
    let pid = host.0.id().to_string();
    let descriptors = || std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().count();
    let (before, mut most) = (descriptors(), 0);

    let arguments =
        ["record", "--stacks", "--thread-states", "-o", "trace", "-d", "1s", "-p", &pid];
    let mut client = Running(command_in(folder.path(), &arguments).spawn().unwrap());
    eventually("the recording ends", || {
        most = most.max(descriptors());
        client.0.try_wait().unwrap().is_some()
    });
    assert!(most <= before + 4, "{before} before, and then {most}");
    let mut trace = load(folder.path().join("trace"));
    assert_mostly(&mut trace, "busy", "*busy>burn>*");
    assert_eq!(trace.count("thread_state") != 0, perf == Perf::Allowed);
}

both_ways!(a_plugin_that_is_built_again_and_again_is_let_go);
fn a_plugin_that_is_built_again_and_again_is_let_go(perf: Perf) {
    let folder = tempdir().unwrap();
    let source = r#"
        int mapped_plugins(void) {
            char line[4096];
            int found = 0;
            FILE *maps = fopen("/proc/self/maps", "r");
            while (fgets(line, sizeof line, maps)) found += strstr(line, "/plugin-") != 0;
            fclose(maps);
            return found;
        }
        int main(int count, char **paths) {
            for (int i = 1; i < count; i++) {
                void *plugin = dlopen(paths[i], RTLD_NOW);
                ((void (*)(long))dlsym(plugin, "burn"))(30);
                dlclose(plugin);
            }
            for (int naps = 0; mapped_plugins() > 4; naps++) {
                assert(naps < 3000);
                usleep(10000);
            }
        }"#;
    let (program, plugin) = (
        host(folder.path(), source),
        compile(folder.path(), "plugin", BURN, &["-shared", "-fPIC", "-g"]),
    );
    let copies: Vec<_> =
        (0..12).map(|index| folder.path().join(format!("plugin-{index}"))).collect();
    copies.iter().for_each(|copy| _ = std::fs::copy(&plugin, copy).unwrap());
    perf.run(with_guest(Command::new(&program).args(&copies), folder.path()));
    let mut trace = load(folder.path().join("trace"));
    assert_mostly(&mut trace, "main", "_start>*main>burn>*");
    assert!(trace.count("stack_profile_mapping where name glob '*/plugin-*'") > 6);
}

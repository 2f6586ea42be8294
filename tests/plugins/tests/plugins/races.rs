//! Copies that do things at the same moment.

use std::sync::Barrier;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use solco::prelude::*;
use solco_test_support::{Turn, rounds};

use crate::loader::Plugin;
use crate::{plugin_file, record};

#[test]
fn sessions_that_start_at_once_keep_their_own_events() {
    let turn = Turn::take();
    let (plugins, together) =
        (["a", "b"].map(|it| Plugin::load(&plugin_file(&turn, it))), Barrier::new(2));
    std::thread::scope(|threads| {
        for plugin in &plugins {
            threads.spawn(|| {
                for _ in 0..rounds(300, 20_000) {
                    for command in ["start-quietly", "work", "finish"] {
                        together.wait();
                        plugin.run(command, 0);
                    }
                }
            });
        }
    });
    let (trace, _) =
        record(&turn, Session::builder(), |_| plugins.iter().for_each(|it| _ = it.run("work", 0)));
    assert_eq!(trace.tree(), ["edition-A"; 2]);
}

#[test]
fn a_child_can_use_the_loader_although_the_filter_was_changing_at_its_fork() {
    extern "C" fn stop(_: *mut libc::dl_phdr_info, _: usize, _: *mut libc::c_void) -> libc::c_int {
        1
    }
    let turn = Turn::take();
    let (plugin, is_done) =
        (Plugin::load(&plugin_file(&turn, "plugin.so")), AtomicBool::new(false));
    let mut hung = None;
    record(&turn, Session::builder(), |session| {
        plugin.run("work", 0);
        std::thread::scope(|threads| {
            threads.spawn(|| {
                let filters = ["plugin", "other"].into_iter().cycle();
                filters
                    .take_while(|_| !is_done.load(Relaxed))
                    .for_each(|it| session.set_categories(it).unwrap());
            });
            // SAFETY: the child only asks the loader, and never returns.
            hung = (0..1000).find(|_| unsafe {
                let (child, mut status) = (libc::fork(), -1);
                if child == 0 {
                    libc::alarm(10);
                    libc::_exit(libc::dl_iterate_phdr(Some(stop), std::ptr::null_mut()) - 1);
                }
                libc::waitpid(child, &mut status, 0);
                status != 0
            });
            is_done.store(true, Relaxed);
        });
    });
    assert_eq!(hung, None);
}

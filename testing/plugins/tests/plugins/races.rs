//! Copies that do things at the same moment.

use std::sync::Barrier;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use solco::prelude::*;
use solco_test_support::{Turn, rounds};

use crate::loader::Plugin;
use crate::{plugin_file, record};

/// Each child has ten seconds to give the status 0.
fn first_child_that_fails(children: u32, status_of: impl Fn() -> i32) -> Option<u32> {
    // SAFETY: the child never returns.
    (0..children).find(|_| unsafe {
        let (child, mut status) = (libc::fork(), -1);
        if child == 0 {
            libc::alarm(10);
            libc::_exit(status_of());
        }
        libc::waitpid(child, &mut status, 0);
        status != 0
    })
}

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
            // SAFETY: the callback reads nothing.
            hung = first_child_that_fails(1000, || unsafe {
                libc::dl_iterate_phdr(Some(stop), std::ptr::null_mut()) - 1
            });
            is_done.store(true, Relaxed);
        });
    });
    assert_eq!(hung, None);
}

#[test]
fn a_forked_child_exits_although_a_plugin_was_busy_with_its_gpu() {
    let turn = Turn::take();
    let (plugin, is_done) =
        (Plugin::load(&plugin_file(&turn, "plugin.so")), AtomicBool::new(false));
    let mut hung = None;
    record(&turn, Session::builder(), |_| {
        plugin.run("stages", 0);
        std::thread::scope(|threads| {
            threads.spawn(|| {
                while !is_done.load(Relaxed) {
                    plugin.run("sync", 0);
                }
            });
            // SAFETY: the child only exits.
            hung = first_child_that_fails(100, || unsafe { libc::exit(0) });
            is_done.store(true, Relaxed);
        });
    });
    assert_eq!(hung, None);
}

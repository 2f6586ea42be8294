//! What `solco stuck` says of `solco::sync`'s locks, in a live process and after `kill -9`.

use serde_json::Value;
use solco_test_support::eventually;

use crate::attach::Host;
use crate::text;

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn who(user: &Value) -> &str {
    without_id(&user["who"])
}

fn without_id(name: &Value) -> &str {
    let name = name.as_str().unwrap();
    name.split(" (").next().unwrap().split(" 0x").next().unwrap()
}

fn line_of(comment: &str) -> usize {
    1 + include_str!("../../examples/tangled.rs")
        .lines()
        .position(|it| it.contains(comment))
        .unwrap()
}

fn deadlocks(stuck: &Value) -> Vec<String> {
    cycles(&stuck["deadlocks"])
}

/// Each one's steps, sorted, and a `?` if it is not certain.
fn cycles(cycles: &Value) -> Vec<String> {
    let describe = |deadlock: &Value| {
        let step = |it: &Value| {
            format!(
                "{} > {} > {}",
                who(&it["waiter"]),
                it["lock"].as_str().unwrap(),
                who(&it["blocker"])
            )
        };
        let mut steps: Vec<_> = list(&deadlock["steps"]).iter().map(step).collect();
        steps.sort();
        steps.join(", ") + if deadlock["certain"] == true { "" } else { "?" }
    };
    let mut all: Vec<_> = list(cycles).iter().map(describe).collect();
    all.sort();
    all
}

fn lock<'a>(stuck: &'a Value, name: &str) -> &'a Value {
    list(&stuck["locks"]).iter().find(|it| it["name"] == name).unwrap()
}

fn ask(host: &Host, source: &[&str]) -> Value {
    serde_json::from_slice(&host.run(&[&["stuck", "--json"], source].concat()).stdout).unwrap()
}

/// Asks until so many waits and deadlocks show.
fn settled(host: &Host, source: &[&str], expected: (u64, usize)) -> Value {
    eventually("all are stuck", || {
        let stuck = ask(host, source);
        let waits =
            list(&stuck["locks"]).iter().map(|it| it["waiter_count"].as_u64().unwrap()).sum();
        (waits, deadlocks(&stuck).len()) == expected
    });
    ask(host, source)
}

/// Asks until there are so many `waits`, each of them old enough to be part of a cycle.
fn aged(host: &Host, source: &[&str], waits: usize) -> Value {
    eventually("all have waited for long", || {
        let stuck = ask(host, source);
        let waiters = list(&stuck["locks"]).iter().flat_map(|it| list(&it["waiters"]));
        waiters.filter(|it| it["waiting_ns"].as_u64().unwrap() > 200_000_000).count() == waits
    });
    ask(host, source)
}

const CYCLES: [&str; 4] = [
    "thread first > b > thread second, thread second > c\x1b[31m > thread third, thread third > a > thread first",
    "thread hastier > x > thread hasty, thread hasty > y > thread hastier?",
    "thread reader > read twice > thread writer, thread writer > read twice > thread reader",
    "thread upgrader > upgraded > thread upgrader",
];

#[test]
fn a_process_that_only_listens_knows_its_deadlocks() {
    let host = Host::start_example("tangled", &["threads"], None);
    let stuck = settled(&host, &["--pid", &host.pid()], (21, 4));
    assert_eq!(deadlocks(&stuck), CYCLES);
    let slow = lock(&stuck, "slow");
    assert_eq!(who(&slow["holders"][0]), "thread main");
    #[cfg(target_os = "linux")]
    assert_eq!(slow["holders"][0]["tid"], stuck["pid"]);
    assert_eq!((list(&slow["waiters"]).len(), &slow["waiter_count"]), (8, &10.into()));
}

#[test]
fn a_killed_process_leaves_its_deadlocks_in_its_buffer() {
    let mut host = Host::start_example("tangled", &["threads"], Some("4M"));
    settled(&host, &["buffer"], (21, 4));
    host.process.kill();
    host.process.status();
    let stuck = ask(&host, &["buffer"]);
    assert_eq!(
        (&stuck["state"], deadlocks(&stuck)),
        (&"died".into(), CYCLES.map(String::from).into())
    );

    let held_at = line_of("The line of the first lock");
    let output = text(&host.run(&["stuck", "buffer"]).stdout);
    let has = |start: &str, line: usize| {
        output
            .lines()
            .any(|it| it.contains(start) && it.ends_with(&format!("examples/tangled.rs:{line}")))
    };
    assert!(
        has("wait for b  at", held_at + 2) && has(") waits for b  at", held_at + 2),
        "{output}"
    );
    assert!(
        has("  which thread second (tid", held_at) && has("held by  thread second", held_at),
        "{output}"
    );
    assert_eq!(output.matches("\ndeadlock\n").count(), 3, "{output}");
    assert!(
        output.contains("wait for condvar at") && output.contains("and 2 more waiting"),
        "{output}"
    );
    assert!(!output.contains('\x1b'));
}

#[test]
fn a_small_buffer_says_which_locks_it_has_no_room_for() {
    let host = Host::start_example("tangled", &["threads"], Some("256K"));
    settled(&host, &["--pid", &host.pid()], (21, 4));
    eventually("it is partial", || {
        let stuck = ask(&host, &["buffer"]);
        !deadlocks(&stuck).is_empty()
            && stuck["partial"].to_string().contains("deadlocks are missing")
    });
}

#[test]
fn tasks_that_hold_locks_over_awaits_are_named() {
    let host = Host::start_example("tangled", &["tasks"], Some("4M"));
    let stuck = settled(&host, &["buffer"], (4, 1));
    assert_eq!(
        deadlocks(&stuck),
        ["task inner > orders > task checkout, task inner > users > task signup?"]
    );
    let pool = lock(&stuck, "pool");
    assert!(list(&pool["holders"]).iter().map(who).eq(["task sleeper", "task greedy"]));
    let greedy = list(&stuck["slices"]).iter().find(|it| it["name"] == "greedy").unwrap();
    assert_eq!(greedy["task_id"], pool["waiters"][0]["task_id"]);
    assert_eq!(greedy["inside"][0]["name"], "wait for pool");
    assert_eq!(greedy["inside"][0]["line"], pool["waiters"][0]["line"]);
}

#[test]
fn a_future_that_was_granted_a_lock_and_is_not_polled_is_its_holder() {
    let host = Host::start_example("tangled", &["grants"], Some("4M"));
    let stuck = aged(&host, &["--pid", &host.pid()], 5);
    let expected = [
        "task locker > mutex > task locker?",
        "task writer > table > task writer?",
        "untraced task > pool > untraced task?",
    ];
    assert_eq!(deadlocks(&stuck), expected);
    assert_eq!(cycles(&stuck["unconfirmed_cycles"]), [""; 0]);
    for (name, task) in
        [("mutex", "task locker"), ("forgotten", "task forgetful"), ("late", "task both")]
    {
        let [holder] = list(&lock(&stuck, name)["holders"]) else { panic!("{stuck}") };
        assert_eq!(who(holder), task);
        assert!(holder["granted_ns"].is_u64(), "{holder}");
    }
    let line = line_of("The line of the granted future");
    assert_eq!(lock(&stuck, "mutex")["holders"][0]["line"], line);
    assert_eq!(who(&lock(&stuck, "forgotten")["waiters"][0]), "task victim");

    settled(&host, &["buffer"], (5, 3));
    let output = text(&host.run(&["stuck", "buffer"]).stdout);
    let end = format!("tangled.rs:{line}; that future has not been polled for ");
    let has = |start| output.lines().any(|it| it.contains(start) && it.contains(&end));
    assert!(has("granted to  task locker") && has("which was granted to task locker"), "{output}");
    assert_eq!(output.matches("\ndeadlock: a future was granted").count(), 3, "{output}");
}

#[test]
fn the_holder_follows_a_guard_that_moves_or_is_said_to_be_in_doubt() {
    let host = Host::start_example("tangled", &["moves"], Some("4M"));
    let stuck = aged(&host, &["--pid", &host.pid()], 4);
    assert_eq!(deadlocks(&stuck), ["task keeps > kept > task keeps?"]);
    assert_eq!(
        cycles(&stuck["unconfirmed_cycles"]),
        ["task owner > owned > task owner?", "task repeater > learned > task repeater?"]
    );
    let holder = |name| &lock(&stuck, name)["holders"][0];
    let used = holder("used");
    assert_eq!([who(used), without_id(&used["taken_by"])], ["task worker", "task giver"]);
    let doubts =
        ["used", "kept", "owned", "learned"].map(|name| holder(name)["may_have_moved"] == true);
    assert_eq!(doubts, [false, false, true, true]);

    let output = text(&host.run(&["stuck", "--pid", &host.pid()]).stdout);
    let has = |start, end| output.lines().any(|it| it.contains(start) && it.ends_with(end));
    assert!(has("used by  task worker", "took it there"), "{output}");
    assert!(has("taken by  task owner", "the guard may have moved since"), "{output}");
    assert_eq!(output.matches("\nunconfirmed cycle").count(), 2, "{output}");
}

#[test]
fn a_cycle_across_threads_and_tasks_is_a_deadlock() {
    let host = Host::start_example("tangled", &["mixed"], Some("4M"));
    let stuck = aged(&host, &["--pid", &host.pid()], 6);
    assert_eq!(
        deadlocks(&stuck),
        ["thread sure pool > b > thread sure, untraced task > a > task handler?"]
    );
    let steps = list(&stuck["deadlocks"][0]["steps"]);
    let mut within: Vec<_> = steps.iter().map(|it| without_id(&it["waiter"]["within"])).collect();
    within.sort_unstable();
    assert_eq!(within, ["task handler", "thread sure"]);
    // solco does not know which untraced task a thread is polling.
    assert_eq!(
        cycles(&stuck["unconfirmed_cycles"]),
        ["thread unsure pool > d > thread unsure, untraced task > c > untraced task?"]
    );
}

#[test]
fn a_semaphore_is_in_a_deadlock_only_if_all_its_holders_are() {
    let host = Host::start_example("tangled", &["permits"], Some("4M"));
    let stuck = aged(&host, &["--pid", &host.pid()], 7);
    let step = "task greedy > empty > task greedy";
    assert_eq!(deadlocks(&stuck), [format!("{step}, {step}?")]);
    assert_eq!(cycles(&stuck["unconfirmed_cycles"]), [""; 0]);
}

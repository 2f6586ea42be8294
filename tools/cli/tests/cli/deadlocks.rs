//! What `solco stuck` says of `solco::sync`'s locks, in a live process and after `kill -9`.

use serde_json::Value;
use solco_test_support::eventually;

use crate::attach::Host;
use crate::text;

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

/// Without its id.
fn who(user: &Value) -> &str {
    user["who"].as_str().unwrap().split(" (").next().unwrap()
}

/// Each one's steps, sorted, and a `?` if it is not certain.
fn deadlocks(stuck: &Value) -> Vec<String> {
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
    let mut all: Vec<_> = list(&stuck["deadlocks"]).iter().map(describe).collect();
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
    assert_eq!(
        (who(&slow["holders"][0]), &slow["holders"][0]["tid"]),
        ("thread main", &stuck["pid"])
    );
    assert_eq!((list(&slow["waiters"]).len(), &slow["waiter_count"]), (8, &10.into()));
}

#[test]
fn a_killed_process_leaves_its_deadlocks_in_its_buffer() {
    let mut host = Host::start_example("tangled", &["threads"], Some("4M"));
    settled(&host, &["buffer"], (21, 4));
    host.process.signal(libc::SIGKILL);
    host.process.status();
    let stuck = ask(&host, &["buffer"]);
    assert_eq!(
        (&stuck["state"], deadlocks(&stuck)),
        (&"died".into(), CYCLES.map(String::from).into())
    );

    let source = include_str!("../../examples/tangled.rs");
    let held_at =
        1 + source.lines().position(|it| it.contains("The line of the first lock")).unwrap();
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

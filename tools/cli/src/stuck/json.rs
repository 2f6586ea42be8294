//! `solco stuck --json`.

use serde_json::{Map, Value, json};
use solco_format::stuck::{OpenSlice, Stuck};

use super::groups::group;
use super::locks::{deadlocks_json, locks_json};

fn slice(open: &OpenSlice) -> Value {
    let arguments = open.arguments.iter().map(|it| (it.key.clone(), it.value.as_str().into()));
    let activity = open.activity.as_ref();
    json!({
        "name": open.name,
        "file": open.file,
        "line": open.line,
        "open_ns": open.nanos,
        "arguments": arguments.collect::<Map<_, _>>(),
        "task_id": open.task,
        "since_poll_ns": activity.and_then(|it| it.polled),
        "since_wake_ns": activity.and_then(|it| it.woken),
        "wakes_recorded": activity.map(|it| it.shows_wakes),
        "inside": slices(&open.inside),
    })
}

fn slices(open: &[OpenSlice]) -> Value {
    open.iter().map(slice).collect()
}

pub fn of(stuck: &Stuck) -> Value {
    let threads = stuck.threads.iter();
    let threads = threads.map(|it| {
        let frames = it
            .native
            .iter()
            .map(|it| json!({"function": it.function, "file": it.file, "line": it.line}));
        let native = (!it.native.is_empty()).then(|| frames.collect::<Value>());
        json!({"name": it.name, "tid": it.tid, "scopes": slices(&it.scopes), "native": native})
    });
    let groups = group(&stuck.others).into_iter().map(|group| {
        let (oldest, count) = (group.members[0], group.members.len());
        let (file, line) = (&oldest.file, oldest.line);
        json!({"count": count, "path": group.path(), "file": file, "line": line, "oldest_ns": oldest.nanos})
    });
    let picture = stuck.locks.clone().unwrap_or_default();
    json!({
        "process": stuck.process,
        "pid": stuck.pid,
        "state": match (stuck.is_alive, stuck.is_finished) {
            (true, _) => "alive",
            (false, true) => "finished",
            (false, false) => "died",
        },
        "partial": stuck.partial,
        "threads": threads.collect::<Value>(),
        "slices": slices(&stuck.others),
        "groups": groups.collect::<Value>(),
        "locks": locks_json(&picture, stuck.now),
        "deadlocks": deadlocks_json(&picture, stuck.now),
    })
}

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use tracing_subscriber::layer::{Context, Layer};

use crate::common::arguments;
use crate::record;

static EVENTS: AtomicU32 = AtomicU32::new(0);

/// Stands for a layer that prints.
pub struct Counter;

impl<S: tracing::Subscriber> Layer<S> for Counter {
    fn on_event(&self, _: &tracing::Event<'_>, _: Context<'_, S>) {
        EVENTS.fetch_add(1, Relaxed);
    }
}

#[test]
fn each_level_of_both_crates_reaches_the_log_panel_once() {
    let mut trace = record(|| {
        let before = EVENTS.load(Relaxed);
        log::trace!("a");
        log::debug!("b");
        log::info!("c");
        log::warn!("d");
        log::error!("é {}", 1);
        tracing::trace!("f");
        tracing::debug!("g");
        tracing::info!(name: "h", n = 1);
        tracing::warn!("i");
        tracing::error!("j\0");
        assert_eq!(EVENTS.load(Relaxed) - before, 10);
    });
    let expected = ["2|a", "3|b", "4|c", "5|d", "6|é 1", "2|f", "3|g", "4|h n=1", "5|i"];
    let rows = trace.lines("select prio, msg from android_logs order by ts");
    assert_eq!(rows[..9], expected);
    assert!(rows[9].starts_with("6|j") && rows.len() == 10, "{rows:?}");
    assert_eq!(
        trace.count("android_logs where tag glob '*logs.rs:[0-9]*' and utid is not null"),
        10
    );
    assert_eq!(trace.count("slice"), 10);
}

#[test]
fn a_row_of_the_log_panel_shows_the_fields() {
    let long = "x".repeat(20_000);
    let mut trace = record(|| {
        // A callsite's first event takes another way through the encoder than its second.
        for user in [7, 8] {
            tracing::warn!(user, share = 0.5, who = "ann", list = ?[1, 2], "timed out");
            tracing::info!(level = 3, unset = tracing::field::Empty, message = "last");
            tracing::info!(name: "named", retry = true, "its message");
            log::warn!(user, delta = -2; "from log");
            tracing::info!(long, "long");
            tracing::info!("bare");
        }
    });
    let rows = |user| {
        [
            format!("timed out user={user} share=0.5 who=ann list=[1, 2]"),
            "last level=3".to_owned(),
            "named message=its message retry=true".to_owned(),
            format!("from log user={user} delta=-2"),
            format!("long long={long}"),
            "bare".to_owned(),
        ]
    };
    let messages: Vec<String> = trace.rows("select msg from android_logs order by ts, id");
    assert_eq!(messages, [rows(7), rows(8)].concat());
    assert_eq!(trace.count("slice where name = 'timed out'"), 2);
}

#[test]
fn messages_stay_apart_past_the_limit_of_interned_names() {
    let mut trace = record(|| {
        for index in 0..2600 {
            log::info!("request {}", 2 * index);
            tracing::info!("request {}", 2 * index + 1);
        }
    });
    let messages: Vec<String> = trace.rows("select msg from android_logs order by ts, id");
    assert_eq!(messages, (0..5200).map(|index| format!("request {index}")).collect::<Vec<_>>());
}

#[test]
fn key_values_become_arguments_with_their_types() {
    let mut trace = record(|| {
        let (path, list) = (std::path::Path::new("a/b"), [1, 2]);
        log::warn!(target: "net.http", user = 7, delta = -2, share = 0.5, retry = true, who = "ann",
            path:% = path.display(), list:?, level = 3; "timed out");
    });
    let expected = "delta=-2 kv_level=3 level=WARN list=[1, 2] message=timed out path=a/b retry=true \
                    share=0.5 user=7 who=ann";
    assert_eq!(arguments(&mut trace, "category = 'net.http' and name = 'timed out'"), [expected]);
    let types =
        "select value_type from args where key in ('debug.retry', 'debug.share', 'debug.delta')
                 order by key";
    assert_eq!(trace.lines(types), ["int", "bool", "real"]);
}

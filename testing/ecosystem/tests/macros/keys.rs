//! The keys of arguments that are written without one.

use solco::{trace_event, trace_frame, trace_instant, trace_span, trace_task};
use solco_test_support::Decoded;

use crate::record;

struct User {
    id: u32,
    r#type: &'static str,
}

impl User {
    #[solco::trace("t", self.id, ?self.r#type)]
    fn attribute<T>(&self) {
        trace_event!("t", "event", self.id, size_of::<T>(); flow = solco::Flow::new());
        drop(trace_span!("t", "span", self.id, ?self.r#type));
        drop(trace_task!("t", "task", self.id, ?self.r#type; polls = false).wrap(async {}));
        trace_frame!("t", "frame", self.id, ?self.r#type);
    }
}

fn pairs(trace: &Decoded, name: &str) -> Vec<String> {
    trace.named(name).last().unwrap().shown_arguments()
}

#[track_caller]
fn assert_pairs(trace: &Decoded, name: &str, expected: &[&str]) {
    let as_in_the_viewer = |pair: &&str| pair.replace(['.', '[', ']'], "_");
    let mut expected: Vec<_> = expected.iter().map(as_in_the_viewer).collect();
    let mut found = pairs(trace, name);
    found.sort();
    expected.sort();
    assert_eq!(found, expected);
}

#[test]
fn the_key_is_the_expression_without_what_leaves_its_value_alone() {
    let (user, done, block, i) = (User { id: 7, r#type: "admin" }, false, [4_u8, 5], 1);
    let (a, b, c, d, mut e, r#in) = (1, &2, 3_u8, &&4, 5, 6);
    macro_rules! forwarded {
        ($value:expr) => {
            trace_instant!("t", "forwarded", $value)
        };
    }
    let trace = record(|| {
        trace_instant!("t", "paths", user.id, user.r#type, block.len(), block[i], u8::MAX, r#in);
        trace_instant!("t", "operators", !done, -a, *b + 1, a + c as i32, c as i32 * 2, (a > 0));
        trace_instant!("t", "same", &a, *b, c as u32 as u64, **d, ?&mut e, block[i - 1] as u64,);
        trace_instant!("t", "formatted", ?user.id, %user.r#type, ?!done, %*b, ?a);
        trace_instant!("t", "dotted", http.status = 200, http.r#ref = %a);
        forwarded!(user.id);
        trace_instant!("t", "literals", true, 1.5 as u8, if done { 1 } else { 2 });
    });
    let paths =
        ["user.id=7", "user.type=admin", "block.len()=2", "block[i]=5", "u8::MAX=255", "in=6"];
    assert_pairs(&trace, "paths", &paths);
    let operators =
        ["!done=true", "-a=-1", "*b + 1=3", "a + c as i32=4", "c as i32 * 2=6", "(a > 0)=true"];
    assert_pairs(&trace, "operators", &operators);
    assert_pairs(&trace, "same", &["a=1", "b=2", "c=3", "d=4", "e=5", "block[i - 1]=4"]);
    assert_pairs(
        &trace,
        "formatted",
        &["user.id=7", "user.type=admin", "!done=true", "b=2", "a=1"],
    );
    assert_pairs(&trace, "dotted", &["http.status=200", "http.ref=1"]);
    assert_pairs(&trace, "forwarded", &["user.id=7"]);
    assert_pairs(&trace, "literals", &["true=true", "1.5=1", "if done { 1 } else { 2 }=2"]);
}

#[test]
fn every_macro_has_the_same_keys() {
    let trace = record(|| User { id: 7, r#type: "admin" }.attribute::<u16>());
    assert_pairs(&trace, "event", &["self.id=7", "size_of::<T>()=2"]);
    for name in ["attribute", "span", "task", "frame"] {
        let found = pairs(&trace, name).join(" ");
        assert!(found.contains("self_id=7 self_type=\"admin\""), "{name}: {found}");
    }
}

use rayon::prelude::*;
use solco::prelude::*;
use solco_test_support::Trace;
use tracing::{Instrument, info_span};

use crate::record;

/// Each kind of arrow from a parent: the slice around its start, its end, and how many there are.
fn delegations(trace: &mut Trace) -> Vec<String> {
    trace.lines(
        "select caller.name as caller, child.name as child, count(*) as n from flow
         join slice start on start.id = slice_out join slice child on child.id = slice_in
         left join slice caller on caller.id = start.parent_id
         where start.name = 'delegate ' || child.name group by 1, 2 order by 1, 2",
    )
}

#[test]
fn two_thousand_rayon_jobs_each_get_an_arrow_from_their_caller() {
    let mut trace = record(|| {
        let caller = std::thread::Builder::new().name("caller".into()).spawn(|| {
            trace_event!("t", "commit");
            let parent = solco::Parent::current();
            (0..2000)
                .into_par_iter()
                .for_each(|_| drop(trace_scope!("t", "hash"; parent = parent)));
            trace_event!("t", "afterwards");
        });
        caller.unwrap().join().unwrap();
    });
    assert_eq!(delegations(&mut trace), ["commit|hash|2000"]);
    assert_eq!(trace.one::<u64>("select max(depth) from slice"), 1);
    assert_eq!(trace.count("thread where name = 'caller'"), 1);
    assert_eq!(trace.count("slice where dur < 0"), 0);
}

#[test]
fn a_tracing_span_gets_an_arrow_from_its_explicit_parent_unless_it_nests_in_it() {
    let mut trace = record(|| {
        let job = info_span!("job");
        job.in_scope(|| {
            info_span!("first").in_scope(|| ());
            info_span!(parent: &job, "nested").in_scope(|| ());
            (0..50).into_par_iter().for_each(|_| info_span!(parent: &job, "block").in_scope(|| ()));
            let named = info_span!(parent: &job, "made here", otel.name = "named");
            std::thread::spawn(move || (0..2).for_each(|_| named.in_scope(|| ()))).join().unwrap();
        });
        let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
        let request = async {
            let parent = tracing::Span::current();
            let work = move || info_span!(parent: &parent, "blocking").in_scope(|| ());
            tokio::task::spawn_blocking(work).await.unwrap();
        };
        runtime.block_on(request.instrument(info_span!("request")));
    });
    assert_eq!(delegations(&mut trace), ["job|block|50", "job|named|1", "request|blocking|1"]);
}

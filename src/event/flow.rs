//! Arrows between events.

use crate::record::field::{Fields, Out, Tagged};
use crate::record::ids;

/// A chain of arrows that joins the events that name it, in order of time.
///
/// The option `flow = ..` starts or continues the chain, and `flow_end = ..` ends it. A chain
/// cannot branch, so use one `Flow` for each arrow when one event leads to several others.
///
/// The viewer orders slices by their starts. If the receiver's slice began before the sender's,
/// the arrow would point backwards, so put the receiving end on an instant instead.
///
/// ```
/// use solco::{Flow, trace_event};
///
/// let flow = Flow::new();
/// {
///     trace_event!("jobs", "enqueue"; flow = flow);
/// }
/// let worker = std::thread::spawn(move || {
///     trace_event!("jobs", "run"; flow_end = flow);
/// });
/// # worker.join().unwrap();
///
/// // To continue the flow in another process, send its id there.
/// assert_eq!(Flow::from_id(flow.id()), flow);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Flow(u64);

impl Flow {
    /// A new flow, whose id differs from that of any other in this process or another. Without
    /// the `record` feature its id is 0.
    #[inline]
    #[must_use]
    pub fn new() -> Self {
        Self::with_own_id(ids::next())
    }

    /// The flow of something that has an id from `ids::next` already.
    #[inline]
    pub(crate) fn with_own_id(id: u64) -> Self {
        Self(ids::salt().wrapping_add(id))
    }

    /// The flow with exactly this id, which may come from another process or tracer.
    #[inline]
    #[must_use]
    pub const fn from_id(id: u64) -> Self {
        Self(id)
    }

    /// The id as the trace holds it.
    #[inline]
    #[must_use]
    pub const fn id(self) -> u64 {
        self.0
    }
}

impl Default for Flow {
    /// The same as [`Flow::new`].
    fn default() -> Self {
        Self::new()
    }
}

/// What the options `flow =` and `flow_end =` take: a [`Flow`], or an `Option`, an array, a
/// `&[Flow]` or a `Vec` of them. Both options may also be repeated.
///
/// ```
/// use solco::{Flow, trace_event, trace_instant};
///
/// let requests = vec![Flow::new(), Flow::new()];
/// for request in &requests {
///     trace_instant!("db", "enqueue"; flow = request);
/// }
///
/// // Two arrows end at this slice, and one may start here.
/// let reply: Option<Flow> = None;
/// trace_event!("db", "write batch"; flow_end = requests, flow = reply);
/// ```
///
/// The trait is sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a flow",
    note = "`Flow::from_id` makes one from a number"
)]
pub trait Flows: sealed::AsFlows {}

pub(super) mod sealed {
    pub trait AsFlows {
        /// A field with the tag `TAG` for each flow.
        type Fields<'a, const TAG: u8>: super::Fields
        where
            Self: 'a;

        fn fields<const TAG: u8>(&self) -> Self::Fields<'_, TAG>;
    }
}

macro_rules! flows {
    ($([$($generics:tt)*] $type:ty => $fields:ty, |$flows:ident| $make:expr;)*) => {$(
        impl<$($generics)*> Flows for $type {}

        impl<$($generics)*> sealed::AsFlows for $type {
            type Fields<'a, const TAG: u8> = $fields where Self: 'a;

            #[inline(always)]
            fn fields<const TAG: u8>(&self) -> Self::Fields<'_, TAG> {
                let $flows = self;
                $make
            }
        }
    )*};
}

flows! {
    [] Flow => Tagged<TAG, u64>, |flow| Tagged(flow.0);
    [] Option<Flow> => Option<Tagged<TAG, u64>>, |flow| flow.map(|flow| Tagged(flow.0));
    [] [Flow] => Tagged<TAG, &'a [Flow]>, |flows| Tagged(flows);
    [] Vec<Flow> => Tagged<TAG, &'a [Flow]>, |flows| Tagged(flows);
    [const N: usize] [Flow; N] => Tagged<TAG, &'a [Flow]>, |flows| Tagged(flows);
    [T: Flows + ?Sized] &T => T::Fields<'a, TAG>, |flows| T::fields(flows);
}

/// A list's limit holds for flows too.
impl<const TAG: u8> Fields for Tagged<TAG, &[Flow]> {
    #[inline(always)]
    fn words(&self, limit: usize) -> usize {
        2 * self.0.len().min(limit / 16)
    }

    #[inline(always)]
    fn put(&self, out: &mut impl Out, limit: usize) {
        for flow in self.0.iter().take(limit / 16) {
            Tagged::<TAG, _>(flow.0).put(out, limit);
        }
    }
}

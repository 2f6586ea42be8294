//! Links work in one process to the slice in another that it is done for.

pub(crate) mod ambient;
mod traceparent;

use std::fmt;
use std::str::FromStr;

pub use traceparent::ParseTraceContextError;

use super::Parent;
use super::parent::{Lineage, ParentLike, Place};
use crate::record::field::{Fields, text};
use crate::record::layout::Tag;
use crate::record::scratch::InlineFields;
use crate::record::traces::{Trace, scrambled};
use crate::record::{RecordPermit, ids};

/// A handle to a slice that can cross into another process. It goes wherever a [`Parent`] goes.
///
/// `Display` and `FromStr` speak W3C's `traceparent`, so it passes through proxies and other people's services.
/// Formatting it also notes in the trace which slice that header stands for.
///
/// ```
/// use solco::{TraceContext, trace_event};
///
/// trace_event!("rpc", "call");
/// let header = TraceContext::current().to_string();
///
/// // In the other process.
/// let caller: TraceContext = header.parse()?;
/// trace_event!("rpc", "serve"; parent = caller);
/// # Ok::<(), solco::ParseTraceContextError>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct TraceContext {
    trace: Trace,
    /// 0 for one that begins a trace.
    span_id: u64,
    /// The slice, if it is of this process.
    here: Place,
}

/// Those of a header: a trace id, a span id and flags.
impl PartialEq for TraceContext {
    fn eq(&self, other: &Self) -> bool {
        self.parts() == other.parts()
    }
}

impl Eq for TraceContext {}

/// An id that is not 0, and that nothing else is likely to have.
#[inline]
fn new_id() -> u64 {
    use std::hash::{BuildHasher, RandomState};
    let id = if crate::record::COMPILED_IN {
        ids::salt().wrapping_add(ids::next())
    } else {
        RandomState::new().hash_one(0)
    };
    scrambled(id).max(1)
}

impl TraceContext {
    /// The innermost slice of this thread, as for [`Parent::current`].
    ///
    /// Its trace is that of the nearest slice around it which has a context as its parent, across tasks and
    /// `Parent`s. Without any, the outermost task, `tracing` span or scope begins a trace.
    #[inline]
    #[must_use]
    pub fn current() -> Self {
        let Parent { place: here, trace } = Parent::current();
        let (trace, span_id) = ambient::of_context(trace);
        // A process that does not record only passes its caller's on.
        let passed_on = Some(trace.caller).filter(|id| *id != 0 && !here.is_recorded());
        Self { trace, span_id: span_id.or(passed_on).unwrap_or_else(new_id), here }
    }

    /// One for a request that has come without a header. A slice with this parent begins a new trace.
    ///
    /// ```
    /// # let header = "";
    /// let caller = header.parse().unwrap_or_else(|_| solco::TraceContext::root());
    /// solco::trace_event!("rpc", "serve"; parent = caller);
    /// ```
    #[must_use]
    pub fn root() -> Self {
        Self { trace: Trace::beginning_at(new_id()).given(), span_id: 0, here: Place::default() }
    }

    /// What all contexts of one request share. Show it with `{:032x}`, as `solco explain --trace-id` takes it.
    #[must_use]
    pub fn trace_id(&self) -> u128 {
        self.trace.id()
    }

    #[cfg(feature = "tower")]
    pub(crate) fn trace(&self) -> Trace {
        self.trace
    }

    pub(crate) fn header(&self) -> traceparent::Header {
        let (trace, span_id, flags) = self.parts();
        traceparent::write((
            trace,
            if span_id == 0 { scrambled(trace as u64).max(1) } else { span_id },
            flags,
        ))
    }

    /// The argument of a slice that has it as its parent.
    #[inline(never)]
    pub(crate) fn argument(&self) -> InlineFields<16> {
        let (header, mut fields) = (traceparent::write(self.parts()), InlineFields::new());
        fields.push((text(Tag::Key, CALLER_KEY), text(Tag::Text, header.as_str())));
        fields
    }

    /// One that begins OpenTelemetry's current trace, if there is one.
    #[cfg(feature = "opentelemetry")]
    pub(crate) fn root_of_opentelemetry() -> Option<Self> {
        Some(Self { trace: ambient::of_opentelemetry()?.0, span_id: 0, here: Place::default() })
    }

    fn parts(&self) -> traceparent::Parts {
        (self.trace.id(), self.span_id, self.trace.flags())
    }
}

impl fmt::Display for TraceContext {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let header = self.header();
        #[cfg(feature = "record")]
        self.here.note_sent(header.as_str());
        formatter.pad(header.as_str())
    }
}

impl FromStr for TraceContext {
    type Err = ParseTraceContextError;

    fn from_str(header: &str) -> Result<Self, Self::Err> {
        let (trace, span_id, flags) = traceparent::parse(header)?;
        Ok(Self { trace: Trace::with_id(trace, flags, span_id), span_id, here: Place::default() })
    }
}

impl ParentLike for TraceContext {
    type Fields = (Option<crate::record::field::Number>, Option<InlineFields<16>>);

    #[inline]
    fn adopt(&self, permit: RecordPermit, name: impl Fields) -> (Self::Fields, Lineage) {
        let remote = (!self.here.is_recorded()).then(|| self.argument());
        ((self.here.start_arrow(permit, 0, name), remote), Lineage(Some(self.trace)))
    }
}

#[cfg(feature = "record")]
const CALLER_KEY: &str = solco_format::vocabulary::key::CALLER;
#[cfg(not(feature = "record"))]
const CALLER_KEY: &str = "";

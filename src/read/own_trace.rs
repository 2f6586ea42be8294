//! A test's own trace. Each adds an output to the session, and cuts its part out of what that gets.

use std::future::poll_fn;
use std::io::{self, Cursor, Write};
use std::pin::pin;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use solco_format::vocabulary::category::OWN_TRACE;
use solco_read::{Choice, Cutter, OpenError, OwnTrace, Selection};

use super::{Reader, error_of, open};
use crate::record::ids;
use crate::{Capture, Error, ErrorKind, Handle, Output, Session, trace_instant};

/// Another thread's session may be starting or finishing. It is given so many milliseconds.
const ATTEMPTS: u32 = 5000;

/// The session for those that have found none. It starts and finishes under the lock.
static SHARED: Mutex<Weak<Session>> = Mutex::new(Weak::new());

#[derive(Clone, Default)]
struct Bytes(Arc<Mutex<Vec<u8>>>);

impl Write for Bytes {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Recording {
    id: u64,
    turns: usize,
    bytes: Bytes,
    handle: Handle,
    capture: Option<Capture>,
    session: Option<Arc<Session>>,
}

impl Recording {
    fn try_to_start() -> Result<Self, Error> {
        let (mut shared, bytes) = (SHARED.lock(), Bytes::default());
        let mut session = shared.upgrade();
        if !Handle::of_own_session().is_running() {
            session =
                Some(Arc::new(Session::builder().writer(io::sink()).categories("-*").start()?));
            *shared = session.as_ref().map(Arc::downgrade).unwrap_or_default();
        }
        let handle = Handle::of_own_session();
        handle.is_running().then_some(()).ok_or_else(crate::drain::finished)?;
        let capture = handle
            .add_output(Output::writer(bytes.clone()).categories(format!("*,{OWN_TRACE}")))?;
        Ok(Self { id: ids::next(), turns: 0, bytes, handle, capture: Some(capture), session })
    }

    fn start() -> Result<Self, Error> {
        for _ in 1..ATTEMPTS {
            match Self::try_to_start() {
                Err(error)
                    if matches!(error.kind(), ErrorKind::AlreadyRunning | ErrorKind::Finished) => {}
                result => return result,
            }
            std::thread::sleep(Duration::from_millis(1));
        }
        Self::try_to_start()
    }

    fn turn<R>(&mut self, work: impl FnOnce() -> R) -> R {
        self.turns += 1;
        trace_instant!(OWN_TRACE, "begin", test = self.id);
        let result = work();
        trace_instant!(OWN_TRACE, "end", test = self.id);
        result
    }

    fn finish(mut self) -> Result<Reader, Error> {
        // For the GPU's stages. Whether the main output is well is not this test's concern.
        let _ = self.handle.flush();
        self.capture.take().map(Capture::finish).transpose()?;
        let all: Arc<[u8]> = std::mem::take(&mut *self.bytes.0.lock()).into();
        let (input, title) = (|| Cursor::new(Arc::clone(&all)), || "the test's trace".to_owned());
        let mut own = OwnTrace::new(self.id);
        open(input(), title())?.visit(&mut own);
        if own.whole_turns() < self.turns {
            let message = "the test's trace is not whole: the session that it shared has finished, or has lost events";
            return Err(Error::new(ErrorKind::Finished, message));
        }
        let choice =
            Choice::of(&mut open(input(), title())?, Selection::between(0..u64::MAX), Some(&own));
        let mut cut = Vec::new();
        let append = |piece: &[u8]| {
            cut.extend_from_slice(piece);
            Ok::<_, OpenError>(())
        };
        Cutter::new(input(), title()).copy(&choice, Vec::new(), append).map_err(error_of)?;
        open(Cursor::new(cut), title()).map(Reader)
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        drop(self.capture.take());
        let _turn = SHARED.lock();
        drop(self.session.take());
    }
}

/// Calls `work`, and gives its result with a trace of only that call. Other tests can do the same meanwhile.
///
/// The trace has what this thread records during the call, and the work that it hands over through a
/// [`Parent`](crate::Parent), a traced task or a `tracing` span. It has every category but `debug.*`.
///
/// It joins the session that is running. If there is none, it runs one for as long as any test needs it, and no other
/// can start meanwhile.
///
/// ```
/// let (sum, mut reader) = solco::read::record(|| {
///     solco::trace_event!("math", "add");
///     1 + 2
/// })?;
/// assert_eq!((sum, reader.slices().count()), (3, 1));
/// # Ok::<(), solco::Error>(())
/// ```
pub fn record<R>(work: impl FnOnce() -> R) -> Result<(R, Reader), Error> {
    let mut recording = Recording::start()?;
    let result = recording.turn(work);
    Ok((result, recording.finish()?))
}

/// The same as [`record`] for a future, on whichever threads it is polled. It blocks briefly at its start and its end.
///
/// ```
/// # futures::executor::block_on(async {
/// let work = async { solco::trace_task!("net", "fetch").wrap(async { 200 }).await };
/// let (status, mut reader) = solco::read::record_async(work).await?;
/// assert!(status == 200 && reader.slices().any(|it| it.name() == "fetch"));
/// # Ok::<(), solco::Error>(()) }).unwrap();
/// ```
pub async fn record_async<F: IntoFuture>(work: F) -> Result<(F::Output, Reader), Error> {
    let mut recording = Recording::start()?;
    let mut work = pin!(Some(work.into_future()));
    let result = poll_fn(|context| {
        recording.turn(|| {
            let result = work
                .as_mut()
                .as_pin_mut()
                .map_or(std::task::Poll::Pending, |work| work.poll(context));
            // Its slices end as it is dropped.
            if result.is_ready() {
                work.set(None);
            }
            result
        })
    });
    Ok((result.await, recording.finish()?))
}

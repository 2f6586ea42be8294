//! Hands a trace to the user of a web page. It exists on `wasm32-unknown-unknown`.
//!
//! ```no_run
//! # #[cfg(target_family = "wasm")] {
//! let session = solco::Session::builder().in_memory(32 << 20).start()?;
//!
//! // Later, in the handler of a click:
//! solco::web::open(&session.snapshot_bytes()?, "my game")?;
//! # }
//! # Ok::<(), solco::Error>(())
//! ```
//!
//! Without the `record` feature these functions do nothing.

#[cfg(all(browser, feature = "record"))]
use crate::os::viewer;
use crate::{Error, ErrorKind};

#[cfg(not(all(browser, feature = "record")))]
mod viewer {
    pub fn download(_: &[u8], _: &str) -> Result<(), String> {
        Ok(())
    }

    pub fn open(_: &str, _: &[u8], _: &str) -> Result<(), String> {
        Ok(())
    }
}

fn failure(what: &str, why: &str) -> Error {
    Error::new(ErrorKind::Io, format!("cannot {what} the trace, because {why}"))
}

/// Offers `trace` as a download. It fails in a worker.
pub fn download(trace: &[u8], file_name: &str) -> Result<(), Error> {
    viewer::download(trace, file_name).map_err(|why| failure("download", &why))
}

/// Shows `trace` in a new tab of <https://ui.perfetto.dev>. The trace stays in the browser.
///
/// Call it from the handler of a click, or the browser blocks the tab. It also fails in a worker, and on a page that
/// is cross-origin isolated. It returns before the viewer has loaded, and says so on the console if that never does.
pub fn open(trace: &[u8], title: &str) -> Result<(), Error> {
    open_in("https://ui.perfetto.dev", trace, title)
}

/// The same for another deployment of the Perfetto UI, at `address`.
pub fn open_in(address: &str, trace: &[u8], title: &str) -> Result<(), Error> {
    viewer::open(address, trace, title).map_err(|why| failure("open", &why))
}

/// Joins the traces of a page and its workers into one, as `solco merge` does. It needs the `read` feature.
#[cfg(feature = "read")]
pub fn merge(traces: &[&[u8]]) -> Result<Vec<u8>, Error> {
    solco_read::merge_in_memory(traces)
        .map_err(|why| Error::new(ErrorKind::NotATrace, format!("cannot merge the traces: {why}")))
}

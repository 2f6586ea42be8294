//! Stands in for a running session when the recorder is not compiled in.

use super::Report;
use crate::Error;

/// There is never one.
pub(super) enum Control {}

impl Control {
    pub fn is_ours(&self) -> bool {
        match *self {}
    }

    pub fn is_recording(&self) -> bool {
        match *self {}
    }

    pub fn set_categories(&self, _: &str) -> Result<(), Error> {
        match *self {}
    }

    pub fn flush(&self) -> Result<(), Error> {
        match *self {}
    }

    pub fn snapshot(&self, _: &std::path::Path) -> Result<(), Error> {
        match *self {}
    }

    pub fn trigger(&self, _: &str) -> bool {
        match *self {}
    }

    pub fn finish(&self) -> Result<Report, Error> {
        match *self {}
    }

    pub fn finish_aloud(&self) {
        match *self {}
    }
}

pub(super) mod environment {
    use crate::{Error, SessionBuilder};

    pub fn builder() -> Result<Option<SessionBuilder>, Error> {
        Ok(None)
    }
}

pub(super) mod start {
    use crate::{Error, Session, SessionBuilder};

    pub fn start(_: SessionBuilder) -> Result<Session, Error> {
        Ok(Session::new(None))
    }
}

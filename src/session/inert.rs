//! Stands in for a running session when the recorder is not compiled in.

use std::sync::Arc;

use super::Output;
use crate::{Error, Report};

/// There is never one.
pub(super) enum Control {}

impl Control {
    pub fn here(&self) -> Option<Arc<Self>> {
        match *self {}
    }

    pub fn started_here(&self) -> Option<Arc<Self>> {
        match *self {}
    }

    pub fn add_output(&self, _: Output, _: Owner) -> Result<Attached, Error> {
        match *self {}
    }

    pub fn is_recording(&self) -> bool {
        match *self {}
    }

    pub fn set_categories(&self, _: &str) -> Result<(), Error> {
        match *self {}
    }

    pub fn snapshot_bytes(&self) -> Result<Vec<u8>, Error> {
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

/// There is never one of these either.
pub(super) fn host_generation() -> Option<u32> {
    None
}

#[derive(Clone, Copy)]
pub(super) enum Joined {}

impl Joined {
    pub fn of(_: u32) -> Option<Self> {
        None
    }

    pub fn is_recording(self) -> bool {
        match self {}
    }

    pub fn set_categories(self, _: &str) -> Result<(), Error> {
        match self {}
    }

    pub fn flush(self) -> Result<(), Error> {
        match self {}
    }

    pub fn snapshot(self, _: &std::path::Path) -> Result<(), Error> {
        match self {}
    }

    pub fn trigger(self, _: &str) -> bool {
        match self {}
    }
}

pub(super) enum Owner {
    Program,
}

pub(super) enum Attached {}

impl Attached {
    pub fn finish(self) -> Result<Report, Error> {
        match self {}
    }

    pub fn finish_aloud(self) {
        match self {}
    }
}

pub(super) mod environment {
    use crate::{Error, SessionBuilder};

    pub fn asks_for_session() -> Result<bool, Error> {
        Ok(false)
    }

    pub fn builder() -> Result<SessionBuilder, Error> {
        Ok(SessionBuilder::default())
    }
}

pub(super) mod start {
    use crate::{Error, Session, SessionBuilder};

    pub fn start(_: SessionBuilder) -> Result<Session, Error> {
        Ok(Session::new(None))
    }
}

//! GPU stages, as the real trace processor shows them.
#![cfg(all(feature = "record", unix))]

mod rows;
mod timeline;

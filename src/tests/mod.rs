//! Tests of the whole path that need the crate's private prost types.

mod decode;
mod model;
mod schema;

//! Tests of the whole path that run with the unit tests.

mod model;
mod schema;

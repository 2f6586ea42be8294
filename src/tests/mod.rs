//! Tests of the whole path that run with the unit tests.

mod layers;
mod model;
mod schema;

//! Reads what solco has recorded.

pub(crate) mod buffer;

//! Cargo gives a dependency the features that the chosen packages ask for, and builds it again,
//! with all that is above it, for each different set. This crate's `on` asks for those that only
//! the rest of the workspace wants, so that the checks that choose solco alone build nothing twice.
//!
//! A missing entry only costs time. To find one, compare the output of
//! `cargo tree --prefix none --format '{p} {f}'` for `--package solco` and for `--workspace`.

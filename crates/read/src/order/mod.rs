//! Puts each process's events in the order of time, in memory that does not grow with the trace. All that other
//! producers have written counts as one process, since they share tracks across processes.
//!
//! A file is nearly in order: threads' rings take turns, and a few events are written long after their time. So it is
//! read twice. The first reading, the [`Survey`], decodes only those few, the *stragglers*. It cuts the file into
//! blocks, and notes the earliest other time in each. The second decodes the blocks in the order in which they are
//! needed. After each, the [`Sorter`] knows which of the events so far nothing can precede any more.

mod plan;
mod sorter;
mod survey;

pub(crate) use plan::{Plan, PlannedBlock};
pub(crate) use sorter::Sorter;
pub(crate) use survey::Survey;

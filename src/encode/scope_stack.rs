//! The rules for a thread's open scopes. Each output's encoder and the live state follow them alike.
//!
//! In the viewer an end closes whichever slice is on top. So an end further down *cuts* the scopes above it,
//! and each of those goes on in a track of its own until its real end.

use crate::record::layout::Header;

/// The viewer breaks at 512 levels. Deeper scopes are counted as lost.
pub(crate) const MAX_DEPTH: usize = 500;
/// How many cut scopes, or late arguments, one thread may have waiting for an end.
pub(crate) const MAX_WAITING: usize = 4096;

/// What is kept of an open scope.
pub(crate) trait Begun {
    /// The header of its end.
    fn end(&self) -> Header;
}

pub(crate) struct ScopeStack<T> {
    /// From the outside in.
    pub nested: Vec<T>,
    pub cut: Vec<T>,
}

pub(crate) enum Ended<T> {
    /// With the scopes that this cuts, from the outside in. They have left the stack too.
    Nested(T, Vec<T>),
    Cut(T),
}

impl<T> Default for ScopeStack<T> {
    fn default() -> Self {
        Self { nested: Vec::new(), cut: Vec::new() }
    }
}

impl<T: Begun> ScopeStack<T> {
    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.nested.len() >= MAX_DEPTH
    }

    /// Lets a scope go on after a cut. Returns false if there is no room, or it is there already.
    pub fn add_cut(&mut self, scope: T) -> bool {
        let is_new =
            self.cut.len() < MAX_WAITING && self.cut.iter().all(|it| it.end() != scope.end());
        self.cut.extend(is_new.then_some(scope));
        is_new
    }

    pub fn find(&mut self, end: Header) -> Option<&mut T> {
        self.nested.iter_mut().rev().chain(&mut self.cut).find(|it| it.end() == end)
    }

    /// `None` if its begin was filtered out, too deep, or from before this trace.
    pub fn end(&mut self, end: Header) -> Option<Ended<T>> {
        if let Some(depth) = self.nested.iter().rposition(|it| it.end() == end) {
            let above = self.nested.split_off(depth + 1);
            return Some(Ended::Nested(self.nested.pop()?, above));
        }
        let index = self.cut.iter().position(|it| it.end() == end)?;
        Some(Ended::Cut(self.cut.swap_remove(index)))
    }
}

//! The stacks of samples.

use std::sync::{Arc, OnceLock};

use solco_format::code::Frame;

/// The functions at an address, from the innermost out. A trace has them only after the first sample there.
pub(crate) type Lines = Arc<OnceLock<Box<[Frame]>>>;

/// An address on a stack.
#[derive(Debug)]
pub(crate) struct CodePlace {
    /// The function that the others are inlined in.
    pub outermost: Frame,
    pub lines: Option<Lines>,
}

impl CodePlace {
    fn frames(&self) -> &[Frame] {
        // Without a build id, two versions of a file can have the same address.
        let is_same = |lines: &&[Frame]| {
            lines.last().is_some_and(|it| it.function == self.outermost.function)
        };
        let lines = self.lines.as_ref().and_then(|it| it.get()).map(|it| &**it);
        lines.filter(is_same).unwrap_or(std::slice::from_ref(&self.outermost))
    }
}

/// A cheap handle to a stack.
#[derive(Clone, Debug)]
pub struct Stack(pub(crate) Arc<[Arc<CodePlace>]>);

impl Stack {
    /// From the innermost out, with inlined functions, files and lines where the trace has them.
    pub fn frames(&self) -> impl Iterator<Item = &Frame> {
        self.0.iter().flat_map(|place| place.frames())
    }

    /// While this handle lives, only its clones have the same.
    pub fn id(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }
}

/// What a stack has allocated and freed since the heap profile's last dump. All are estimates from samples.
#[derive(Clone, Debug)]
pub struct HeapChange {
    /// Where the blocks were allocated.
    pub stack: Stack,
    /// In bytes.
    pub allocated: u64,
    /// In bytes.
    pub freed: u64,
    /// How many blocks were allocated.
    pub allocations: u64,
}

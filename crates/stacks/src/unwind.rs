//! Walks a stack with the tables that every module has for exceptions, so no frame pointers are needed.
//!
//! For a blocked thread, `arch` first has to find the registers that the kernel does not tell.
//! A stack that cannot be followed to the thread's first function is marked as cut.

use std::collections::HashMap;
use std::sync::Arc;

use addr2line::gimli::UnwindContext;
pub use solco_os::sampling::arch::{FRAME_POINTER, PROGRAM_COUNTER, STACK_POINTER};
use solco_os::sampling::arch::{REGISTERS, RETURN_ADDRESS};

use super::arch;
use super::code::Code;
pub use super::code::Memory;
use super::modules::Module;
pub use super::rule::KnownRegisters;
use super::rule::Rule;
use super::space::AddressSpace;

/// So many fit into one record, even in the smallest common ring.
const MAX_FRAMES: usize = 900;
const MAX_RULES: usize = 16 << 10;

pub const NO_REGISTERS: KnownRegisters = [None; REGISTERS];

#[derive(Clone)]
pub struct Frame {
    pub module: Arc<Module>,
    /// In the module. For a caller it is inside the call instruction.
    pub address: u64,
}

#[derive(Clone, Default)]
pub struct Stack {
    /// From the innermost out.
    pub frames: Vec<Frame>,
    pub is_cut: bool,
    /// The first of the frames that were read after the moment of the sample.
    pub read_later_from: Option<usize>,
}

impl Stack {
    pub fn unknown() -> Self {
        Self { is_cut: true, ..Self::default() }
    }
}

/// What a link register must have held.
pub(crate) struct Link {
    pub return_address: u64,
    /// False if the function is certain, but not which of its calls it is in.
    pub is_exact: bool,
}

/// musl's `_start` has no table to say that it is the first function.
fn is_at_entry(module: &Module, address: u64) -> bool {
    const ENTRY_BYTES: u64 = 24;
    module.entry.is_some_and(|entry| address.wrapping_sub(entry) < ENTRY_BYTES)
}

#[derive(Default)]
pub struct Unwinder {
    /// By a module's id and an address in it.
    rules: HashMap<(u64, u64), Option<Rule>>,
    context: UnwindContext<usize>,
}

impl Unwinder {
    /// The stack of a thread that had these registers at the boot time `nanos`.
    pub fn unwind(
        &mut self,
        space: &AddressSpace,
        nanos: u64,
        mut registers: KnownRegisters,
        memory: Memory<'_>,
    ) -> Stack {
        if self.rules.len() >= MAX_RULES {
            self.rules.clear();
        }
        let code = Code { space, nanos, memory };
        let (mut frames, mut made_call, mut is_exact) = (Vec::with_capacity(32), false, true);
        while frames.len() < MAX_FRAMES
            && let Some(counter) =
                registers[PROGRAM_COUNTER].map(|it| it.wrapping_sub(made_call.into()))
            && let Some((module, address)) = space.find(counter, nanos)
        {
            frames.push(Frame { module: Arc::clone(module), address });
            // A JIT's helpers in its own library, such as V8's interpreter, have no tables either.
            let find = || {
                arch::known_rule(module, address)
                    .or_else(|| Rule::find(module, address, &mut self.context))
                    .or_else(|| is_at_entry(module, address).then(Rule::root))
                    .or_else(|| {
                        (space.has_jit && !module.is_overwritten()).then(Rule::by_frame_pointer)
                    })
            };
            let Some(rule) = self.rules.entry((module.id, address)).or_insert_with(find) else {
                // The same build may be loaded again, and then be readable.
                if module.is_overwritten() {
                    self.rules.remove(&(module.id, address));
                }
                break;
            };
            if rule.is_root() {
                return Stack { frames, ..Stack::default() };
            }
            if let Some((function, pointer)) = rule.function_start.zip(registers[STACK_POINTER]) {
                if !std::mem::replace(&mut is_exact, true) {
                    frames.last_mut().into_iter().for_each(|frame| frame.address = function);
                }
                let start = counter.wrapping_sub(address).wrapping_add(function);
                if rule.needs_frame_pointer() && registers[FRAME_POINTER].is_none() {
                    registers[FRAME_POINTER] = arch::frame_pointer(code, start, pointer);
                }
                if rule.needs_link_register()
                    && registers[RETURN_ADDRESS].is_none()
                    && !made_call
                    && let Some(frame_end) =
                        rule.caller(module, &registers, memory).and_then(|it| it[STACK_POINTER])
                    && let Some(link) = arch::missing_link(code, start, frame_end)
                {
                    registers[RETURN_ADDRESS] = Some(link.return_address);
                    is_exact = link.is_exact;
                }
            }
            let Some(caller) = rule.caller(module, &registers, memory) else { break };
            (registers, made_call) = (caller, !rule.is_signal);
        }
        Stack { frames, is_cut: true, read_later_from: None }
    }
}

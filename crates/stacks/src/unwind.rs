//! Walks a stack with the tables that every module has for exceptions, so no frame pointers are needed.
//!
//! For a blocked thread, `frame_pointer` first has to find a register that the kernel does not tell.
//! A stack that cannot be followed to the thread's first function is marked as cut.

use std::collections::HashMap;
use std::sync::Arc;

use addr2line::gimli::{
    self, BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EvaluationResult, FrameDescriptionEntry,
    RegisterRule, UnwindContext, UnwindExpression, UnwindSection, Value,
};
use solco_os::sampling::read_memory;

use super::frame_pointer;
use super::image::Part;
use super::modules::Module;
use super::space::AddressSpace;

/// DWARF's numbers.
pub const FRAME_POINTER: usize = 6;
pub const STACK_POINTER: usize = 7;
pub const PROGRAM_COUNTER: usize = 16;
/// So many fit into one record, even in the smallest common ring.
const MAX_FRAMES: usize = 900;
const MAX_RULES: usize = 16 << 10;

pub type KnownRegisters = [Option<u64>; 17];
/// Gives the word at an address, if it is known.
pub type Memory<'a> = &'a dyn Fn(u64) -> Option<u64>;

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

/// How to get from one address to its caller.
struct Rule {
    /// The caller's stack pointer.
    frame_address: CfaRule<usize>,
    registers: Vec<(usize, RegisterRule<usize>)>,
    /// Whether the caller was interrupted, and made no call.
    is_signal: bool,
    function_start: Option<u64>,
    encoding: gimli::Encoding,
}

fn eh_frame(module: &Module) -> Option<(u64, EhFrame<Part>)> {
    module.eh_frame.clone().map(|(address, bytes)| (address, bytes.into()))
}

/// The entry for the function that `address` is in, and what it was read with.
fn entry_for(
    module: &Module,
    address: u64,
) -> Option<(FrameDescriptionEntry<Part>, EhFrame<Part>, BaseAddresses)> {
    let ((start, frames), index) = (eh_frame(module)?, module.eh_frame_hdr.as_ref());
    let bases =
        BaseAddresses::default().set_eh_frame(start).set_eh_frame_hdr(index.map_or(0, |it| it.0));
    let index = index.and_then(|(_, bytes)| EhFrameHdr::from(bytes.clone()).parse(&bases, 8).ok());
    let entry = match index.as_ref().and_then(|index| index.table()) {
        Some(table) => table.fde_for_address(&frames, &bases, address, EhFrame::cie_from_offset),
        None => frames.fde_for_address(&bases, address, EhFrame::cie_from_offset),
    };
    Some((entry.ok()?, frames, bases))
}

/// Where the function with `address` in it starts. It needs no symbols.
pub(crate) fn function_start(module: &Module, address: u64) -> Option<u64> {
    entry_for(module, address).map(|(entry, ..)| entry.initial_address())
}

impl Rule {
    /// A JIT's code has no tables, but keeps a chain of frame pointers. Only CPython's trampolines do not.
    fn by_convention(module: &Module, address: u64) -> Self {
        const DROP_ONE_WORD_AND_RETURN: [u8; 5] = [0x48, 0x83, 0xc4, 0x08, 0xc3];
        let rest = module
            .jit
            .as_ref()
            .map(|it| read_memory(it.pid, address + 1, DROP_ONE_WORD_AND_RETURN.len()));
        let mut registers = vec![(PROGRAM_COUNTER, RegisterRule::Offset(-8))];
        let register = if rest.is_some_and(|rest| rest == DROP_ONE_WORD_AND_RETURN) {
            STACK_POINTER
        } else {
            registers.push((FRAME_POINTER, RegisterRule::Offset(-16)));
            FRAME_POINTER
        };
        Self {
            frame_address: CfaRule::RegisterAndOffset {
                register: gimli::Register(register as u16),
                offset: 16,
            },
            registers,
            is_signal: false,
            function_start: None,
            encoding: gimli::Encoding {
                address_size: 8,
                format: gimli::Format::Dwarf32,
                version: 4,
            },
        }
    }

    fn find(module: &Module, address: u64, context: &mut UnwindContext<usize>) -> Option<Self> {
        let (entry, frames, bases) = entry_for(module, address)?;
        let row = entry.unwind_info_for_address(&frames, &bases, context, address).ok()?;
        Some(Self {
            frame_address: row.cfa().clone(),
            registers: row
                .registers()
                .map(|(register, rule)| (register.0.into(), rule.clone()))
                .collect(),
            is_signal: entry.is_signal_trampoline(),
            function_start: Some(entry.initial_address()),
            encoding: entry.cie().encoding(),
        })
    }

    /// A thread's first function says that it has no return address.
    fn is_root(&self) -> bool {
        let rule = self.registers.iter().find(|(register, _)| *register == PROGRAM_COUNTER);
        rule.is_none_or(|(_, rule)| *rule == RegisterRule::Undefined)
    }

    fn needs_frame_pointer(&self) -> bool {
        matches!(self.frame_address, CfaRule::RegisterAndOffset { register, .. } if usize::from(register.0) == FRAME_POINTER)
    }

    fn evaluate(
        &self,
        expression: &UnwindExpression<usize>,
        first: Option<u64>,
        module: &Module,
        registers: &KnownRegisters,
        memory: Memory<'_>,
    ) -> Option<u64> {
        let mut evaluation = expression.get(&eh_frame(module)?.1).ok()?.evaluation(self.encoding);
        evaluation.set_max_iterations(100);
        first.into_iter().for_each(|value| evaluation.set_initial_value(value));
        let mut step = evaluation.evaluate();
        loop {
            step = match step.ok()? {
                EvaluationResult::Complete => {
                    return evaluation.value_result()?.to_u64(u64::MAX).ok();
                }
                EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                    evaluation.resume_with_memory(Value::Generic(memory(address)?))
                }
                EvaluationResult::RequiresRegister { register, .. } => evaluation
                    .resume_with_register(Value::Generic(
                        (*registers.get(usize::from(register.0))?)?,
                    )),
                _ => return None,
            };
        }
    }

    fn caller(
        &self,
        module: &Module,
        own: &KnownRegisters,
        memory: Memory<'_>,
    ) -> Option<KnownRegisters> {
        let get = |it: gimli::Register| *own.get(usize::from(it.0))?;
        let top = match &self.frame_address {
            CfaRule::RegisterAndOffset { register, offset } => {
                get(*register)?.wrapping_add_signed(*offset)
            }
            CfaRule::Expression(expression) => {
                self.evaluate(expression, None, module, own, memory)?
            }
        };
        let mut caller = *own;
        (caller[STACK_POINTER], caller[PROGRAM_COUNTER]) = (Some(top), None);
        for (register, rule) in self.registers.iter().filter(|(register, _)| *register < own.len())
        {
            caller[*register] = match rule {
                RegisterRule::SameValue => own[*register],
                // An epilogue has popped it already.
                RegisterRule::Offset(offset)
                    if Some(top.wrapping_add_signed(*offset)) < own[STACK_POINTER] =>
                {
                    own[*register]
                }
                RegisterRule::Offset(offset) => memory(top.wrapping_add_signed(*offset)),
                RegisterRule::ValOffset(offset) => Some(top.wrapping_add_signed(*offset)),
                RegisterRule::Register(other) => get(*other),
                RegisterRule::Expression(it) => {
                    self.evaluate(it, Some(top), module, own, memory).and_then(memory)
                }
                RegisterRule::ValExpression(it) => {
                    self.evaluate(it, Some(top), module, own, memory)
                }
                _ => None,
            };
        }
        (self.is_signal || caller[STACK_POINTER] >= own[STACK_POINTER]).then_some(caller)
    }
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
        let (mut frames, mut made_call) = (Vec::with_capacity(32), false);
        while frames.len() < MAX_FRAMES
            && let Some(counter) =
                registers[PROGRAM_COUNTER].map(|it| it.wrapping_sub(made_call.into()))
            && let Some((module, address)) = space.find(counter, nanos)
        {
            frames.push(Frame { module: Arc::clone(module), address });
            // A JIT's helpers in its own library, such as V8's interpreter, have no tables either.
            let find = || {
                Rule::find(module, address, &mut self.context).or_else(|| {
                    (space.has_jit && !module.is_overwritten())
                        .then(|| Rule::by_convention(module, address))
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
            if let Some(function) = rule.function_start.filter(|_| rule.needs_frame_pointer())
                && let (None, Some(pointer)) = (registers[FRAME_POINTER], registers[STACK_POINTER])
            {
                let start = counter.wrapping_sub(address).wrapping_add(function);
                registers[FRAME_POINTER] =
                    frame_pointer::find((space, nanos), start, pointer, memory);
            }
            let Some(caller) = rule.caller(module, &registers, memory) else { break };
            (registers, made_call) = (caller, !rule.is_signal);
        }
        Stack { frames, is_cut: true, read_later_from: None }
    }
}

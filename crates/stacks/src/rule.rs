//! One step of unwinding, from the tables that a module has for exceptions or in its debug info.

use std::ops::Range;

use addr2line::gimli::{
    self, BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EvaluationResult, FrameDescriptionEntry,
    RegisterRule, UnwindContext, UnwindExpression, UnwindSection, Value,
};
use solco_os::sampling::arch::{
    FRAME_POINTER, PROGRAM_COUNTER, REGISTERS, RETURN_ADDRESS, STACK_POINTER, without_signature,
};

use super::arch;
use super::code::Memory;
use super::image::Part;
use super::modules::Module;

pub type KnownRegisters = [Option<u64>; REGISTERS];

/// Whether a call leaves its return address in a register, where it may stay.
const HAS_LINK_REGISTER: bool = RETURN_ADDRESS != PROGRAM_COUNTER;

/// How to get from one address to its caller.
pub struct Rule {
    /// The caller's stack pointer.
    frame_address: CfaRule<usize>,
    registers: Vec<(usize, RegisterRule<usize>)>,
    /// Whether the caller was interrupted, and made no call.
    pub is_signal: bool,
    pub function_start: Option<u64>,
    encoding: gimli::Encoding,
    /// Which section its expressions are in.
    is_from_debug_info: bool,
}

fn eh_frame(module: &Module) -> Option<(u64, EhFrame<Part>)> {
    let (address, bytes) = module.eh_frame.clone()?;
    let mut section = EhFrame::from(bytes);
    section.set_vendor(arch::VENDOR);
    Some((address, section))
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

/// The addresses of the function with `address` in it. It needs no symbols.
pub fn function_at(module: &Module, address: u64) -> Option<Range<u64>> {
    let entry = entry_for(module, address).map(|(entry, ..)| entry);
    let entry = entry.or_else(|| module.debug_frame.as_ref()?.entry_for(address))?;
    Some(entry.initial_address()..entry.end_address())
}

impl Rule {
    /// The frame ends at `offset` from `register`. Each of the `saved` registers lies at its own offset from there.
    pub fn saved_at(
        register: usize,
        offset: i64,
        saved: impl IntoIterator<Item = (usize, i64)>,
    ) -> Self {
        let saved =
            saved.into_iter().map(|(register, offset)| (register, RegisterRule::Offset(offset)));
        Self {
            frame_address: CfaRule::RegisterAndOffset {
                register: gimli::Register(register as u16),
                offset,
            },
            registers: saved.collect(),
            is_signal: false,
            function_start: None,
            is_from_debug_info: false,
            encoding: gimli::Encoding {
                address_size: 8,
                format: gimli::Format::Dwarf32,
                version: 4,
            },
        }
    }

    /// A JIT's code has no tables, but keeps a chain of frame pointers.
    pub fn by_frame_pointer() -> Self {
        Self::saved_at(FRAME_POINTER, 16, [(RETURN_ADDRESS, -8), (FRAME_POINTER, -16)])
    }

    /// For a thread's first function.
    pub fn root() -> Self {
        let registers = vec![(RETURN_ADDRESS, RegisterRule::Undefined)];
        Self { registers, ..Self::saved_at(STACK_POINTER, 0, []) }
    }

    pub fn of_signal(self) -> Self {
        Self { is_signal: true, ..self }
    }

    pub fn find(module: &Module, address: u64, context: &mut UnwindContext<usize>) -> Option<Self> {
        let (row, entry, is_from_debug_info) = match entry_for(module, address) {
            Some((entry, frames, bases)) => {
                (entry.unwind_info_for_address(&frames, &bases, context, address), entry, false)
            }
            None => {
                let (frames, bases) = (module.debug_frame.as_ref()?, BaseAddresses::default());
                let entry = frames.entry_for(address)?;
                (
                    entry.unwind_info_for_address(&frames.section, &bases, context, address),
                    entry,
                    true,
                )
            }
        };
        let row = row.ok()?;
        Some(Self {
            is_from_debug_info,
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

    fn of_return_address(&self) -> Option<&RegisterRule<usize>> {
        self.registers
            .iter()
            .find(|(register, _)| *register == RETURN_ADDRESS)
            .map(|(_, rule)| rule)
    }

    /// A thread's first function says that it has no return address.
    pub fn is_root(&self) -> bool {
        self.of_return_address().map_or(!HAS_LINK_REGISTER, |rule| *rule == RegisterRule::Undefined)
    }

    /// Whether the return address has not been saved.
    pub fn needs_link_register(&self) -> bool {
        HAS_LINK_REGISTER
            && matches!(self.of_return_address(), None | Some(RegisterRule::SameValue))
    }

    /// A register, and the offset from it at which the return address is saved.
    #[cfg(target_arch = "aarch64")]
    pub fn place_of_return_address(&self) -> Option<(usize, i64)> {
        match (&self.frame_address, self.of_return_address()?) {
            (CfaRule::RegisterAndOffset { register, offset }, RegisterRule::Offset(within)) => {
                Some((register.0.into(), offset.wrapping_add(*within)))
            }
            _ => None,
        }
    }

    pub fn needs_frame_pointer(&self) -> bool {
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
        let expression = match self.is_from_debug_info {
            true => expression.get(&module.debug_frame.as_ref()?.section),
            false => expression.get(&eh_frame(module)?.1),
        };
        let mut evaluation = expression.ok()?.evaluation(self.encoding);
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

    pub fn caller(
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
        if HAS_LINK_REGISTER && !self.is_signal {
            // The caller's own link register is lost with the call.
            caller[PROGRAM_COUNTER] = caller[RETURN_ADDRESS].take().map(without_signature);
        }
        (self.is_signal || caller[STACK_POINTER] >= own[STACK_POINTER]).then_some(caller)
    }
}

//! Turns addresses into functions, files and lines.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use addr2line::gimli::{DwarfPackage, Reader};
use addr2line::{LookupContinuation, LookupResult};
use object::elf::Sym64;
use object::read::elf::Sym;
use object::{Endianness, Object, ObjectSection};
use solco_format::code::Frame as Function;

use super::async_names::AsyncNames;
use super::debug_files;
use super::image::{Elf, Image, Part};
use super::jit::JitNames;
use super::modules::Module;
use super::rule::function_at;
use super::unwind::Frame;

const ANONYMOUS: &str = "[anonymous]";

/// Deeper inlining is left out, from the middle.
const MAX_INLINED: usize = 64;

/// A function of a symbol table.
#[derive(Clone)]
pub(crate) struct Symbol {
    start: u64,
    end: u64,
    /// The file's bytes from its name on.
    name: Part,
}

struct ModuleSymbols {
    module: Weak<Module>,
    /// In the order of their starts.
    table: Vec<Symbol>,
    debug_info: Option<addr2line::Context<Part>>,
    package: Option<DwarfPackage<Part>>,
    async_names: AsyncNames,
    jit_names: JitNames,
}

#[derive(Default)]
pub struct Symbols {
    /// By the module's address in this process, which its `Weak` keeps from being used again.
    modules: HashMap<*const Module, ModuleSymbols>,
}

impl Symbol {
    /// `None` unless it is a function. `names` is the place of its table's names in `image`.
    pub fn of(symbol: &Sym64<Endianness>, image: &Arc<Image>, names: Range<usize>) -> Option<Self> {
        let endian = Endianness::Little;
        [object::elf::STT_FUNC, object::elf::STT_GNU_IFUNC]
            .contains(&symbol.st_type())
            .then_some(())?;
        let (start, size) = (symbol.st_value(endian), symbol.st_size(endian));
        let name =
            image.part(names.start.checked_add(symbol.st_name(endian) as usize)?..names.end)?;
        Some(Self { start, end: start.checked_add(size).filter(|_| size != 0)?, name })
    }
}

fn functions_in(image: &Arc<Image>, elf: &Elf<'_>) -> Vec<Symbol> {
    let mut functions = Vec::new();
    for table in [elf.elf_symbol_table(), elf.elf_dynamic_symbol_table()] {
        let names = elf.section_by_index(table.string_section()).ok();
        let Some((names, bytes)) = names.and_then(|section| section.file_range()) else { continue };
        let names = names as usize..names.saturating_add(bytes) as usize;
        functions
            .extend(table.iter().filter_map(|symbol| Symbol::of(symbol, image, names.clone())));
    }
    functions
}

impl ModuleSymbols {
    fn read(module: &Arc<Module>) -> Self {
        let (mut table, mut debug_info) = (module.exports.clone(), None);
        let own = (Arc::clone(&module.image), PathBuf::from(&module.path));
        for (image, path) in debug_files::separate_file(module).into_iter().chain([own]) {
            table.extend(image.with_elf(|elf| functions_in(&image, elf)).unwrap_or_default());
            debug_info = debug_info.or_else(|| {
                addr2line::Context::from_dwarf(debug_files::debug_info(&image, &path)?).ok()
            });
        }
        table.sort_unstable_by_key(|symbol| symbol.start);
        table.shrink_to_fit();
        Self {
            module: Arc::downgrade(module),
            table,
            package: debug_info.as_ref().and_then(|_| debug_files::package(module)),
            debug_info,
            async_names: AsyncNames::new(module.image.modified()),
            jit_names: JitNames::default(),
        }
    }

    fn symbol(&self, address: u64) -> Option<String> {
        let before = &self.table[..self.table.partition_point(|it| it.start <= address)];
        let start = before.last()?.start;
        let aliases = before.iter().rev().take_while(|it| it.start == start);
        let names = aliases.filter(|it| address < it.end).filter_map(|symbol| {
            let name = symbol.name.clone().read_null_terminated_slice().ok()?;
            Some(name.to_string_lossy().ok()?.into_owned())
        });
        // Of a function's aliases, the shortest is the one that people know.
        let name = names.min_by(|one, other| (one.len(), one).cmp(&(other.len(), other)))?;
        Some(addr2line::demangle_auto(name.into(), None).into_owned())
    }

    fn inlined_at(&self, address: u64) -> Option<Vec<Function>> {
        let mut lookup = self.debug_info.as_ref()?.find_frames(address);
        let mut frames = loop {
            match lookup {
                LookupResult::Output(frames) => break frames.ok()?,
                LookupResult::Load { load, continuation } => {
                    lookup = continuation.resume(
                        debug_files::split_unit(&load, self.package.as_ref()).map(Arc::new),
                    );
                }
            }
        };
        let mut functions = Vec::new();
        while let Some(frame) = frames.next().ok()? {
            let name = frame
                .function
                .as_ref()
                .and_then(|it| it.demangle().ok())
                .unwrap_or_default()
                .into_owned();
            let file =
                frame.location.as_ref().and_then(|it| it.file).unwrap_or_default().to_owned();
            functions.truncate(MAX_INLINED - 1);
            functions.push(Function {
                function: name,
                file,
                line: frame.location.and_then(|it| it.line).unwrap_or(0),
            });
        }
        Some(functions)
    }
}

impl Symbols {
    /// Lets go of the symbols of the modules that the collector has forgotten. Returns the ids of
    /// the others, if there were any such.
    pub fn forget_unused(&mut self) -> Option<HashSet<u64>> {
        let before = self.modules.len();
        self.modules.retain(|_, symbols| symbols.module.strong_count() != 0);
        let ids = self.modules.values().filter_map(|it| Some(it.module.upgrade()?.id));
        (self.modules.len() < before).then(|| ids.collect())
    }

    /// Takes in the names that JITs have given since the last call.
    pub fn catch_up(&mut self) {
        for symbols in self.modules.values_mut() {
            if let Some(module) = symbols.module.upgrade() {
                module.jit.iter().for_each(|process| symbols.jit_names.catch_up(process));
            }
        }
    }

    /// Whether it is in a JIT's code that has no name yet.
    pub fn lacks_jit_name(&mut self, frame: &Frame) -> bool {
        frame.module.jit.is_some()
            && self.functions_at(frame).iter().any(|it| it.function == ANONYMOUS)
    }

    /// From the innermost function out, and never empty. One without a name is called after its module
    /// and its start there.
    pub fn functions_at(&mut self, Frame { module, address }: &Frame) -> Vec<Function> {
        let read = || ModuleSymbols::read(module);
        let symbols = self.modules.entry(Arc::as_ptr(module)).or_insert_with(read);
        if let Some(process) = &module.jit {
            if symbols.jit_names.name_at(*address).is_none() {
                symbols.jit_names.catch_up(process);
            }
            return vec![Function::named(symbols.jit_names.name_at(*address).unwrap_or(ANONYMOUS))];
        }
        let mut functions = symbols.inlined_at(*address).unwrap_or_default();
        let mut outermost = functions.pop().unwrap_or_default();
        // Debug info may have only the last part of a name.
        outermost.function = symbols.symbol(*address).unwrap_or(outermost.function);
        if outermost.function.is_empty() {
            let file = module.path.rsplit('/').next().filter(|name| !name.is_empty());
            let start = function_at(module, *address).map_or(*address, |it| it.start);
            outermost.function = format!("{}+{start:#x}", file.unwrap_or(ANONYMOUS));
        }
        functions.retain(|it| !it.function.is_empty());
        functions.push(outermost);
        functions.iter_mut().for_each(|function| symbols.async_names.improve(function));
        functions
    }
}

/// Whether `function`, which is in `module`, only does the waiting for whoever called it.
pub fn only_waits(function: &Function, module: &Module) -> bool {
    let name = function.function.trim_start_matches(['<', '&']);
    let file = module.path.rsplit('/').next().unwrap_or_default();
    ["std::", "core::", "alloc::", "parking_lot", "lock_api::"]
        .iter()
        .any(|it| name.starts_with(it))
        || ["__rust_try", "_start"].contains(&name)
        || ["/rustc/", "/parking_lot", "/lock_api-"].iter().any(|it| function.file.contains(it))
        || solco_format::code::is_source_of_musl(&function.file)
        || ["libc.so", "ld-musl-", "libc-", "libpthread", "libstdc++"]
            .iter()
            .any(|it| file.starts_with(it))
}

//! Turns addresses into functions, files and lines.

use std::collections::HashMap;
use std::sync::Arc;

use addr2line::gimli::{Dwarf, EndianSlice, LittleEndian, SectionId};
use object::{Object, ObjectSection, ObjectSymbol, SymbolKind};
use typed_arena::Arena;

use super::modules::{Module, parse_elf};
use super::unwind::Frame;
use crate::os::sampling::code_file::CodeFile;

/// Deeper inlining is left out, from the middle.
const MAX_INLINED: usize = 64;

/// A function that an address is in.
#[derive(Clone, Default)]
pub(super) struct Function {
    pub name: String,
    /// Empty without debug info.
    pub file: String,
    pub line: u32,
}

/// Owns the bytes that the symbols are read from.
#[derive(Default)]
pub(super) struct Files {
    modules: Arena<Arc<Module>>,
    debug_files: Arena<CodeFile>,
}

#[derive(Default)]
struct ModuleSymbols<'a> {
    separate: Option<&'a CodeFile>,
    /// The start, the end and the name of each function, in order.
    table: Vec<(u64, u64, &'a [u8])>,
    debug_info: Option<addr2line::Context<EndianSlice<'a, LittleEndian>>>,
}

pub(super) struct Symbols<'a> {
    files: &'a Files,
    /// By the module's id.
    modules: HashMap<usize, ModuleSymbols<'a>>,
}

/// The module's separate debug info, where distributions put it or beside the module.
fn debug_file(module: &Module) -> Option<CodeFile> {
    let (folder, name) = module.build_id.split_at_checked(2)?;
    let elf = parse_elf(module.bytes())?;
    let linked = elf.gnu_debuglink().ok().flatten().and_then(|(name, _)| str::from_utf8(name).ok());
    let beside = linked.map(|name| std::path::Path::new(&module.path).with_file_name(name));
    let paths = [format!("/usr/lib/debug/.build-id/{folder}/{name}.debug").into()]
        .into_iter()
        .chain(beside);
    let is_its = |file: &CodeFile| {
        file.bytes().and_then(parse_elf).is_some_and(|it| it.build_id() == elf.build_id())
    };
    paths.filter_map(|path| CodeFile::open(&path).ok()).find(is_its)
}

impl<'a> ModuleSymbols<'a> {
    fn read(module: &Arc<Module>, files: &'a Files) -> Self {
        let separate = debug_file(module).map(|file| &*files.debug_files.alloc(file));
        let own = files.modules.alloc(Arc::clone(module)).bytes();
        let elves: Vec<_> = separate
            .and_then(CodeFile::bytes)
            .into_iter()
            .chain([own])
            .filter_map(parse_elf)
            .collect();
        let symbols = elves.iter().flat_map(|elf| elf.symbols().chain(elf.dynamic_symbols()));
        let functions = symbols.filter(|it| it.kind() == SymbolKind::Text && it.size() != 0);
        let entry = |it: object::read::elf::ElfSymbol64<'a, '_>| {
            Some((it.address(), it.address().checked_add(it.size())?, it.name_bytes().ok()?))
        };
        let mut table: Vec<_> = functions.filter_map(entry).collect();
        // Of a function's aliases, the shortest is the one that people know.
        table.sort_unstable_by_key(|(start, _, name)| (*start, name.len(), *name));
        table.dedup_by_key(|(start, ..)| *start);

        let debug_info = elves.iter().find_map(|elf| {
            // A compressed section gives an error here.
            let section = |id: SectionId| match elf
                .section_by_name(id.name())
                .map(|it| it.uncompressed_data())
            {
                Some(Ok(std::borrow::Cow::Borrowed(bytes))) => {
                    Ok(EndianSlice::new(bytes, LittleEndian))
                }
                None if id != SectionId::DebugInfo => Ok(EndianSlice::new(&[], LittleEndian)),
                _ => Err(()),
            };
            addr2line::Context::from_dwarf(Dwarf::load(section).ok()?).ok()
        });
        Self { separate, table, debug_info }
    }

    fn symbol(&self, address: u64) -> Option<String> {
        let (_, end, name) =
            self.table[..self.table.partition_point(|it| it.0 <= address)].last()?;
        (address < *end)
            .then(|| addr2line::demangle_auto(String::from_utf8_lossy(name), None).into_owned())
    }

    fn inlined_at(&self, address: u64) -> Option<Vec<Function>> {
        let mut frames = self.debug_info.as_ref()?.find_frames(address).skip_all_loads().ok()?;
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
                name,
                file,
                line: frame.location.and_then(|it| it.line).unwrap_or(0),
            });
        }
        Some(functions)
    }
}

impl<'a> Symbols<'a> {
    pub fn new(files: &'a Files) -> Self {
        Self { files, modules: HashMap::new() }
    }

    /// From the innermost function out, and never empty. One without a name is called after its module
    /// and its address there.
    pub fn functions_at(&mut self, Frame { module, address }: &Frame) -> Vec<Function> {
        let symbols = self
            .modules
            .entry(module.id)
            .or_insert_with(|| ModuleSymbols::read(module, self.files));
        if module.is_overwritten() || symbols.separate.is_some_and(|file| file.bytes().is_none()) {
            *symbols = ModuleSymbols::default();
        }
        let mut functions = symbols.inlined_at(*address).unwrap_or_default();
        let mut outermost = functions.pop().unwrap_or_default();
        // Debug info may have only the last part of a name.
        outermost.name = symbols.symbol(*address).unwrap_or(outermost.name);
        if outermost.name.is_empty() {
            let file = module.path.rsplit('/').next().filter(|name| !name.is_empty());
            outermost.name = format!("{}+{address:#x}", file.unwrap_or("[anonymous]"));
        }
        functions.retain(|function| !function.name.is_empty());
        functions.push(outermost);
        functions
    }
}

impl Function {
    pub fn text(&self) -> String {
        match self.file.as_str() {
            "" => self.name.clone(),
            file => format!("{} at {file}:{}", self.name, self.line),
        }
    }

    /// Whether it only does the waiting for whoever called it.
    pub fn is_plumbing(&self, module: &Module) -> bool {
        let name = self.name.trim_start_matches(['<', '&']);
        let file = module.path.rsplit('/').next().unwrap_or_default();
        ["std::", "core::", "alloc::", "parking_lot", "lock_api::"]
            .iter()
            .any(|it| name.starts_with(it))
            || ["__rust_try", "_start"].contains(&name)
            || ["/rustc/", "/parking_lot", "/lock_api-"].iter().any(|it| self.file.contains(it))
            || ["libc.so", "libc-", "libpthread", "libstdc++"].iter().any(|it| file.starts_with(it))
    }
}

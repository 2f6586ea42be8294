//! Turns addresses into functions, files and lines.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::{Arc, Weak};

use addr2line::gimli::{Dwarf, Reader, SectionId};
use object::read::elf::Sym;
use object::{Object, ObjectSection};

use super::image::{Elf, Image, Part};
use super::modules::{Module, build_id_of, section_of};
use super::unwind::Frame;

/// Deeper inlining is left out, from the middle.
const MAX_INLINED: usize = 64;

/// A function that an address is in.
#[derive(Clone, Default)]
pub struct Function {
    pub name: String,
    /// Empty without debug info.
    pub file: String,
    pub line: u32,
}

/// A function of a symbol table.
struct Symbol {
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
}

#[derive(Default)]
pub struct Symbols {
    /// By the module's address in this process, which its `Weak` keeps from being used again.
    modules: HashMap<*const Module, ModuleSymbols>,
}

/// The module's separate debug info, where distributions put it or beside the module.
fn debug_file(module: &Module) -> Option<Image> {
    let (folder, name) = module.build_id.split_at_checked(2)?;
    let beside = module.image.with_elf(|elf| {
        let (name, _) = elf.gnu_debuglink().ok()??;
        Some(Path::new(&module.path).with_file_name(str::from_utf8(name).ok()?))
    });
    let paths = [Some(format!("/usr/lib/debug/.build-id/{folder}/{name}.debug").into()), beside?];
    let is_its =
        |image: &Image| image.with_elf(build_id_of).is_some_and(|id| id == module.build_id);
    paths.into_iter().flatten().filter_map(|path| Image::open(&path)).find(is_its)
}

fn functions_in(image: &Arc<Image>, elf: &Elf<'_>) -> Vec<Symbol> {
    let (mut functions, endian) = (Vec::new(), elf.endian());
    for table in [elf.elf_symbol_table(), elf.elf_dynamic_symbol_table()] {
        let names = elf.section_by_index(table.string_section()).ok();
        let Some((names, bytes)) = names.and_then(|section| section.file_range()) else { continue };
        let kinds = [object::elf::STT_FUNC, object::elf::STT_GNU_IFUNC];
        let symbols = table.iter().filter(|it| kinds.contains(&it.st_type()));
        functions.extend(symbols.filter_map(|symbol| {
            let (start, size) = (symbol.st_value(endian), symbol.st_size(endian));
            let name = names.checked_add(symbol.st_name(endian).into())?;
            let name = image.part(name as usize..names.checked_add(bytes)? as usize)?;
            Some(Symbol { start, end: start.checked_add(size).filter(|_| size != 0)?, name })
        }));
    }
    functions
}

fn debug_info_in(image: &Arc<Image>, elf: &Elf<'_>) -> Option<Dwarf<Part>> {
    let section = |id: SectionId| match elf.section_by_name(id.name()) {
        None if id != SectionId::DebugInfo => Ok(Part::default()),
        _ => section_of(image, elf, id.name()).map(|(_, bytes)| bytes).ok_or(()),
    };
    Dwarf::load(section).ok()
}

impl ModuleSymbols {
    fn read(module: &Arc<Module>) -> Self {
        let (mut table, mut debug_info) = (Vec::new(), None);
        for image in debug_file(module).map(Arc::new).iter().chain([&module.image]) {
            let found = image.with_elf(|elf| (functions_in(image, elf), debug_info_in(image, elf)));
            let Some((functions, dwarf)) = found else { continue };
            table.extend(functions);
            debug_info = debug_info.or_else(|| addr2line::Context::from_dwarf(dwarf?).ok());
        }
        table.sort_unstable_by_key(|symbol| symbol.start);
        table.shrink_to_fit();
        Self { module: Arc::downgrade(module), table, debug_info }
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

impl Symbols {
    /// Lets go of the symbols of the modules that the collector has forgotten. Returns the ids of
    /// the others, if there were any such.
    pub fn forget_unused(&mut self) -> Option<HashSet<u64>> {
        let before = self.modules.len();
        self.modules.retain(|_, symbols| symbols.module.strong_count() != 0);
        let ids = self.modules.values().filter_map(|it| Some(it.module.upgrade()?.id));
        (self.modules.len() < before).then(|| ids.collect())
    }

    /// From the innermost function out, and never empty. One without a name is called after its module
    /// and its address there.
    pub fn functions_at(&mut self, Frame { module, address }: &Frame) -> Vec<Function> {
        let read = || ModuleSymbols::read(module);
        let symbols = self.modules.entry(Arc::as_ptr(module)).or_insert_with(read);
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

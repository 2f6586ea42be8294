//! Finds a module's debug info where gdb does, and never takes that of another build.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use addr2line::SplitDwarfLoad;
use addr2line::gimli::{Dwarf, DwarfPackage, Reader, SectionId};
use object::{Object, ObjectSection};

use super::image::{Elf, Image, Part};
use super::modules::{Module, build_id_of, hexadecimal, section_of};

const DEBUG_FOLDER: &str = "/usr/lib/debug";
/// A compressed section that would be larger is left out.
const MAX_SECTION_BYTES: u64 = 2 << 30;

fn by_build_id(id: &str) -> impl Iterator<Item = PathBuf> {
    let installed = id
        .split_at_checked(2)
        .map(|(folder, name)| format!("{DEBUG_FOLDER}/.build-id/{folder}/{name}.debug"));
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    let caches = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    let cache =
        variable("DEBUGINFOD_CACHE_PATH").or_else(|| Some(caches?.join("debuginfod_client")));
    let fetched =
        cache.filter(|_| installed.is_some()).map(|cache| cache.join(id).join("debuginfo"));
    installed.map(PathBuf::from).into_iter().chain(fetched)
}

fn has_build_id(image: &Image, id: &str) -> bool {
    image.with_elf(build_id_of).is_some_and(|own| own == id)
}

/// The file that has what was stripped from `module`, and its path.
pub fn separate_file(module: &Module) -> Option<(Arc<Image>, PathBuf)> {
    let link = module.image.with_elf(|elf| {
        let (name, checksum) = elf.gnu_debuglink().ok()??;
        Some((str::from_utf8(name).ok()?.to_owned(), checksum))
    });
    let (link, folder) = (link.flatten(), Path::new(&module.path).parent()?);
    let folders = [
        folder.to_owned(),
        folder.join(".debug"),
        format!("{DEBUG_FOLDER}{}", folder.display()).into(),
    ];
    let linked =
        link.iter().flat_map(|(name, _)| folders.iter().map(move |folder| folder.join(name)));
    let is_its = |image: &Image| match module.build_id.as_str() {
        "" => link.as_ref().is_some_and(|(_, checksum)| image.checksum() == Some(*checksum)),
        id => has_build_id(image, id),
    };
    let mut paths =
        by_build_id(&module.build_id).chain(linked).filter(|path| *path != Path::new(&module.path));
    paths.find_map(|path| Some((Arc::new(Image::open(&path).filter(is_its)?), path)))
}

/// A missing one is empty.
fn section(
    image: &Arc<Image>,
    elf: &Elf<'_>,
    name: Option<&str>,
) -> Result<Part, addr2line::gimli::Error> {
    let unpacked = |name| {
        let section = elf.section_by_name(name)?;
        (section.compressed_file_range().ok()?.uncompressed_size <= MAX_SECTION_BYTES)
            .then_some(())?;
        let image = Arc::new(Image::of_bytes(&section.uncompressed_data().ok()?));
        image.part(0..image.bytes())
    };
    let found = name
        .and_then(|name| section_of(image, elf, name).map(|it| it.1).or_else(|| unpacked(name)));
    Ok(found.unwrap_or_default())
}

fn dwarf_in(
    image: &Arc<Image>,
    name_of: fn(SectionId) -> Option<&'static str>,
) -> Option<Dwarf<Part>> {
    let dwarf = image.with_elf(|elf| Dwarf::load(|id| section(image, elf, name_of(id))))?.ok()?;
    dwarf.units().next().ok()?.map(|_| dwarf)
}

/// The debug info in the file at `path`, with the part that `dwz` has moved into a file that several share.
pub fn debug_info(image: &Arc<Image>, path: &Path) -> Option<Dwarf<Part>> {
    let mut dwarf = dwarf_in(image, |id| Some(id.name()))?;
    let shared = image.with_elf(|elf| {
        let (name, id) = elf.gnu_debugaltlink().ok()??;
        let (id, named) = (hexadecimal(id), path.parent()?.join(str::from_utf8(name).ok()?));
        let open = |path: PathBuf| Image::open(&path).filter(|image| has_build_id(image, &id));
        let image = Arc::new([named].into_iter().chain(by_build_id(&id)).find_map(open)?);
        image.with_elf(|elf| Dwarf::load(|id| section(&image, elf, Some(id.name()))))?.ok()
    });
    shared.flatten().into_iter().for_each(|shared| dwarf.set_sup(shared));
    Some(dwarf)
}

/// The file beside `module` that has all the units of its split debug info.
pub fn package(module: &Module) -> Option<DwarfPackage<Part>> {
    let image = Arc::new(Image::open(format!("{}.dwp", module.path).as_ref())?);
    image
        .with_elf(|elf| {
            DwarfPackage::load(|id| section(&image, elf, id.dwo_name()), Part::default())
        })?
        .ok()
}

/// One unit of split debug info, from `package` or from a file of its own.
pub fn split_unit(
    wanted: &SplitDwarfLoad<Part>,
    package: Option<&DwarfPackage<Part>>,
) -> Option<Dwarf<Part>> {
    let own_file = || {
        let text = |part: &Part| part.to_string().ok().map(|text| PathBuf::from(&*text));
        let path = wanted
            .comp_dir
            .as_ref()
            .and_then(text)
            .unwrap_or_default()
            .join(text(wanted.path.as_ref()?)?);
        let mut dwarf = dwarf_in(&Arc::new(Image::open(&path)?), SectionId::dwo_name)?;
        dwarf.make_dwo(&wanted.parent);
        (dwarf.unit(dwarf.units().next().ok()??).ok()?.dwo_id == Some(wanted.dwo_id))
            .then_some(dwarf)
    };
    package
        .and_then(|package| package.find_cu(wanted.dwo_id, &wanted.parent).ok()?)
        .or_else(own_file)
}

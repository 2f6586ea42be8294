//! Which module a process has at which address, and since when.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use solco_os::clock;
use solco_os::procfs::{self, Mapping};

use super::modules::{Module, Modules};

#[derive(Clone)]
struct Area {
    mapping: Mapping,
    module: Arc<Module>,
    /// Before this boot time, something else may have been here.
    since: u64,
    /// The boot time at which it was last known to be there.
    seen: u64,
}

/// The code of one process. What is unmapped stays until it is forgotten, for the samples that come late.
#[derive(Clone, Default)]
pub struct AddressSpace {
    areas: BTreeMap<u64, Area>,
    /// The boot time of the last `refresh`.
    refreshed: u64,
    /// The boot time before which the mappings are not read again.
    pub due: u64,
    /// Whether it has had code without a file.
    pub has_jit: bool,
}

/// A process's mappings, as they were at some moment between two boot times.
pub struct Listing {
    pub pid: u32,
    pub mappings: Vec<Mapping>,
    pub start: u64,
    pub end: u64,
}

impl Listing {
    /// Its mappings are empty if the process has ended, or if this one may not look.
    pub fn read(pid: u32) -> Self {
        let (start, mappings) = (clock::boot_nanos(), procfs::code_mappings(pid));
        Self { pid, mappings, start, end: clock::boot_nanos() }
    }

    /// When to read the next, so that they take a hundredth of a core.
    pub fn next_due(&self) -> u64 {
        self.start + (100 * (self.end - self.start)).clamp(1_000_000, 200_000_000)
    }
}

/// Whether they are parts of one mapping, whatever has become of its pages' rights and its file's name.
fn is_same_code(one: &Mapping, other: &Mapping) -> bool {
    let origin = |it: &Mapping| it.addresses.start.wrapping_sub(it.offset);
    // Without a file, perf gives an address as the offset, and the listing gives 0.
    let overlap =
        one.addresses.start < other.addresses.end && other.addresses.start < one.addresses.end;
    one.inode == other.inode && if one.inode == 0 { overlap } else { origin(one) == origin(other) }
}

impl AddressSpace {
    /// Notes that `mapping` has been there since the boot time `nanos` at the latest.
    pub fn add(&mut self, mapping: Mapping, pid: u32, nanos: u64, modules: &mut Modules) {
        let Range { start, end } = mapping.addresses;
        if start >= end {
            return;
        }
        let before =
            self.areas.range(..end).rev().take_while(|(_, it)| it.mapping.addresses.end > start);
        let overlapping: Vec<_> = before.map(|(start, _)| *start).collect();
        let (mut since, mut module) = (0, None);
        for old_start in overlapping {
            let Some(old) = self.areas.remove(&old_start) else { continue };
            // A change of rights on one page tells only of that page.
            let rests = [old_start..start, end..old.mapping.addresses.end];
            for addresses in rests.into_iter().filter(|rest| !rest.is_empty()) {
                let offset = old.mapping.offset.wrapping_add(addresses.start - old_start);
                let mapping = Mapping { addresses, offset, ..old.mapping.clone() };
                self.areas.insert(mapping.addresses.start, Area { mapping, ..old.clone() });
            }
            let is_same = is_same_code(&old.mapping, &mapping) && !old.module.is_overwritten();
            since = since.max(if is_same { old.since } else { nanos });
            module = module.or(is_same.then_some(old.module));
        }
        let module = module.unwrap_or_else(|| modules.get(&mapping, pid));
        self.has_jit |= module.jit.is_some();
        self.areas.insert(start, Area { mapping, module, since, seen: nanos });
    }

    pub fn add_all(&mut self, listing: &Listing, modules: &mut Modules) {
        for mapping in &listing.mappings {
            self.add(mapping.clone(), listing.pid, listing.end, modules);
        }
    }

    /// Forgets the code that had been unmapped by the time of `listing`.
    pub fn forget_all_but(&mut self, listing: &Listing) {
        let is_listed = |area: &Area| {
            area.seen >= listing.start
                || listing.mappings.iter().any(|it| is_same_code(it, &area.mapping))
        };
        self.areas.retain(|_, area| listing.mappings.is_empty() || is_listed(area));
    }

    /// Reads the mappings again if that is due, and returns whether it was. Code that is missing
    /// from two readings in a row is forgotten.
    pub fn refresh(&mut self, pid: u32, modules: &mut Modules) -> bool {
        if clock::boot_nanos() < self.due {
            return false;
        }
        let listing = Listing::read(pid);
        self.due = listing.next_due();
        if !listing.mappings.is_empty() {
            self.add_all(&listing, modules);
            let before = std::mem::replace(&mut self.refreshed, listing.start);
            self.areas.retain(|_, area| area.seen >= before);
        }
        true
    }

    /// Whether the modules that `is_meant` are still where they were.
    pub fn is_current(&self, pid: u32, is_meant: impl Fn(&Module) -> bool) -> bool {
        let mut areas = self.areas.values().filter(|area| is_meant(&area.module));
        areas.all(|area| area.mapping.is_still_in(pid))
    }

    /// The module that had `address` at the boot time `nanos`, and the address in it.
    pub fn find(&self, address: u64, nanos: u64) -> Option<(&Arc<Module>, u64)> {
        let (start, area) = self.areas.range(..=address).next_back()?;
        (area.mapping.addresses.contains(&address) && nanos >= area.since).then_some(())?;
        let offset = area.mapping.offset.wrapping_add(address - start);
        Some((
            &area.module,
            if area.module.jit.is_some() { address } else { area.module.address_of(offset) },
        ))
    }
}

//! Callsites for the events of other crates and modules. Each is made on first use and kept for good.

use super::kept;
use super::once_ref::OnceRef;

const BUCKET_BITS: u32 = 10;

/// A table that only grows, so that looking up takes no lock and writes nothing.
pub(crate) struct SiteTable<T>([Link<T>; 1 << BUCKET_BITS]);
type Link<T> = OnceRef<Node<T>>;

struct Node<T> {
    key: u64,
    site: T,
    next: Link<T>,
}

impl<T: Sync> SiteTable<T> {
    pub const fn new() -> Self {
        Self([const { OnceRef::new() }; 1 << BUCKET_BITS])
    }

    /// The site with this key that `is_same`. If there is none, it adds the one that `make` gives.
    #[inline]
    pub fn find_or_add(
        &'static self,
        key: u64,
        is_same: impl Fn(&T) -> bool,
        make: impl FnOnce() -> Option<T>,
    ) -> Option<&'static T> {
        let bucket = key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - BUCKET_BITS);
        let mut link = self.0.get(bucket as usize)?;
        while let Some(node) = link.get() {
            if node.key == key && is_same(&node.site) {
                return Some(&node.site);
            }
            link = &node.next;
        }
        add(link, key, is_same, make)
    }
}

/// Appends a site to the list that ended at `link`, unless another thread has added its like.
#[cold]
#[inline(never)]
fn add<T: Sync>(
    mut link: &'static Link<T>,
    key: u64,
    is_same: impl Fn(&T) -> bool,
    make: impl FnOnce() -> Option<T>,
) -> Option<&'static T> {
    // Kept even by the loser of a race, as its texts are.
    let new = kept::value(Node { key, site: make()?, next: OnceRef::new() });
    loop {
        let node = link.get_or_set(new);
        if node.key == key && is_same(&node.site) {
            return Some(&node.site);
        }
        link = &node.next;
    }
}

#[cfg(all(test, loom))]
mod models {
    use solco_test_atomics::{Guarded, explore, spawn};

    use super::*;

    #[test]
    fn threads_that_race_get_one_site_and_see_it_whole() {
        static TABLE: SiteTable<&Guarded> = SiteTable::new();
        fn find() -> usize {
            let make =
                || Some(&*Box::leak(Box::<Guarded>::default())).inspect(|site| site.add_one());
            let site = *TABLE.find_or_add(7, |_| true, make).unwrap();
            assert_eq!(site.get(), 1);
            std::ptr::from_ref(site).addr()
        }
        explore(|| {
            let other = spawn(find);
            assert_eq!(find(), other.join().unwrap());
        });
    }
}

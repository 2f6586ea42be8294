//! A map for keys that a trace keeps making up, and never says are done with.

use std::hash::Hash;

use foldhash::HashMap;

/// It has at least the `N` entries that were used last, and at most twice as many.
pub(crate) struct Recent<K, V, const N: usize> {
    new: HashMap<K, V>,
    old: HashMap<K, V>,
    /// Whether it has ever dropped an entry.
    pub has_forgotten: bool,
}

impl<K, V, const N: usize> Default for Recent<K, V, N> {
    fn default() -> Self {
        Self { new: HashMap::default(), old: HashMap::default(), has_forgotten: false }
    }
}

impl<K: Copy + Eq + Hash, V, const N: usize> Recent<K, V, N> {
    pub fn insert(&mut self, key: K, value: V) {
        if self.new.len() >= N {
            self.has_forgotten |= !self.old.is_empty();
            std::mem::swap(&mut self.new, &mut self.old);
            self.new.clear();
        }
        self.new.insert(key, value);
    }

    #[inline(always)]
    pub fn get(&mut self, key: K) -> Option<&V> {
        self.get_mut(key).map(|value| &*value)
    }

    #[inline(always)]
    pub fn get_mut(&mut self, key: K) -> Option<&mut V> {
        if !self.old.is_empty() {
            self.renew(key);
        }
        self.new.get_mut(&key)
    }

    #[inline(never)]
    fn renew(&mut self, key: K) {
        if !self.new.contains_key(&key)
            && let Some(value) = self.old.remove(&key)
        {
            self.insert(key, value);
        }
    }

    pub fn get_or_insert_with(&mut self, key: K, make: impl Fn() -> V) -> &V {
        if self.get(key).is_none() {
            self.insert(key, make());
        }
        self.new.entry(key).or_insert_with(make)
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.old.values().chain(self.new.values())
    }

    pub fn remove(&mut self, key: K) -> Option<V> {
        let old = if self.old.is_empty() { None } else { self.old.remove(&key) };
        self.new.remove(&key).or(old)
    }
}

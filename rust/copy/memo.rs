//! The copies made so far, by the address of their originals.

use rustc_hash::FxHashMap;

use super::Object;

#[derive(Default)]
pub struct Memo<'py> {
    /// A small copy has one entry, for its root, and so allocates no table.
    first: Option<(usize, Object<'py>)>,
    others: FxHashMap<usize, Object<'py>>,
}

impl<'py> Memo<'py> {
    #[inline]
    pub fn get(&self, original: &Object<'py>) -> Option<Object<'py>> {
        let address = original.as_ptr() as usize;
        match &self.first {
            Some((first, copy)) if *first == address => Some(copy.clone()),
            _ => self.others.get(&address).cloned(),
        }
    }

    #[inline]
    pub fn insert(&mut self, original: &Object<'py>, copy: &Object<'py>) {
        let address = original.as_ptr() as usize;
        if self.first.is_none() {
            self.first = Some((address, copy.clone()));
        } else {
            self.others.insert(address, copy.clone());
        }
    }

    pub fn remove(&mut self, address: usize) {
        self.first.take_if(|(first, _)| *first == address);
        self.others.remove(&address);
    }
}

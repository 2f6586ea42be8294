//! Adds up slices by the names of all their ancestors.

use std::cmp::Reverse;

use foldhash::HashMap;
use solco_read::{Slice, SliceDetails, SliceKind};

use super::figures::group_of;
use crate::filter::Filter;
use crate::names::{RowName, Rows, is_call};

const MAX_NODES: usize = 100_000;
const ROOT: usize = 0;

#[derive(Default)]
pub struct Node {
    name: usize,
    pub count: u64,
    pub unfinished: u64,
    pub total: u64,
    children: Vec<usize>,
}

pub struct CallTree {
    group_by: Option<String>,
    names: Rows<()>,
    nodes: Vec<Node>,
    /// By a node and a name.
    children: HashMap<(usize, usize), usize>,
    /// The node of each open slice, by its id.
    open: HashMap<u64, Option<usize>>,
    left_out: u64,
}

/// A task stands for its polls.
fn is_shown(slice: &Slice) -> bool {
    is_call(slice) && (slice.kind() != SliceKind::Poll || slice.parent().is_none())
}

impl CallTree {
    pub fn new(group_by: Option<String>) -> Self {
        let (names, children, open) = Default::default();
        Self { group_by, names, nodes: vec![Node::default()], children, open, left_out: 0 }
    }

    #[inline(never)]
    pub fn begin(&mut self, slice: &Slice, filter: &Filter) {
        if is_shown(slice) {
            let node = self.node_of(slice, filter);
            self.open.insert(slice.id(), node);
        }
    }

    #[inline(never)]
    pub fn end(&mut self, slice: &Slice, filter: &Filter) {
        let known = self.open.remove(&slice.id());
        if !is_shown(slice) || !filter.has_surroundings_of(slice) {
            return;
        }
        match known.unwrap_or_else(|| self.node_of(slice, filter)) {
            None => self.left_out += 1,
            Some(ROOT) => {}
            Some(node) => {
                let node = &mut self.nodes[node];
                node.count += u64::from(slice.duration().is_some());
                node.unfinished += u64::from(slice.duration().is_none());
                node.total = node.total.saturating_add(slice.nanos_so_far().unwrap_or(0));
            }
        }
    }

    /// `None` if there is no room. A slice that is filtered out has its parent's node, and the names
    /// choose the roots.
    fn node_of(&mut self, slice: &Slice, filter: &Filter) -> Option<usize> {
        if let Some(node) = self.open.get(&slice.id()) {
            return *node;
        }
        let parent = slice.parent().map_or(Some(ROOT), |parent| self.node_of(parent, filter))?;
        if !if parent == ROOT { filter.has(slice) } else { filter.has_surroundings_of(slice) } {
            return Some(parent);
        }
        let group = group_of(slice, self.group_by.as_ref());
        let name = self.names.index_in_group(slice, group);
        if !self.children.contains_key(&(parent, name)) && self.nodes.len() < MAX_NODES {
            let node = self.nodes.len();
            self.nodes.push(Node { name, ..Node::default() });
            self.nodes[parent].children.push(node);
            self.children.insert((parent, name), node);
        }
        self.children.get(&(parent, name)).copied()
    }

    pub fn warning(&self) -> Option<String> {
        (self.left_out != 0).then(|| {
            format!("the tree has room for 100,000 rows, so it leaves out {} slices", self.left_out)
        })
    }

    pub fn names(&self) -> impl Iterator<Item = &RowName> {
        self.names.iter().map(|(name, ())| name)
    }

    /// Each node with its depth and name. Children follow their parent, the largest total first.
    pub fn rows(&self) -> Vec<(usize, &RowName, &Node)> {
        let (mut rows, mut stack) = (Vec::new(), vec![(0, ROOT)]);
        while let Some((depth, index)) = stack.pop() {
            let node = &self.nodes[index];
            rows.extend((index != ROOT).then(|| (depth - 1, self.names.name(node.name), node)));
            let mut children = node.children.clone();
            children.sort_by_key(|child| (self.nodes[*child].total, Reverse(*child)));
            stack.extend(children.into_iter().map(|child| (depth + 1, child)));
        }
        rows
    }
}

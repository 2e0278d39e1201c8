//! How many extra agents a roll may run.

use std::fmt;
use std::str::FromStr;

/// A number of nodes, or a share of the pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Surge {
    Nodes(usize),
    Percent(usize),
}

impl Surge {
    /// The extra nodes for a pool of `size`: a share rounds up, and there is always room for one.
    pub fn of(self, size: usize) -> usize {
        let nodes = match self {
            Self::Nodes(nodes) => nodes,
            Self::Percent(percent) => (size * percent).div_ceil(100),
        };
        nodes.max(1)
    }
}

impl FromStr for Surge {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let surge = match text.trim().strip_suffix('%') {
            Some(percent) => percent.trim().parse().ok().filter(|n| (1..=100).contains(n)).map(Self::Percent),
            None => text.trim().parse().ok().filter(|n| (1..=1000).contains(n)).map(Self::Nodes),
        };
        surge
            .ok_or_else(|| format!("{text:?} is neither a number of nodes from 1 to 1000 nor a share from 1% to 100%."))
    }
}

impl fmt::Display for Surge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nodes(nodes) => write!(f, "{nodes}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}

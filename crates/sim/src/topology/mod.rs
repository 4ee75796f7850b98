//! Machines as nested levels of networks, read from YAML.
//!
//! Ranks are numbered row-major, the innermost level fastest. A level's network exists once for every member of
//! the level above, and once for every *rail*: each rank inside a member that has that level's links.

mod fabric;
mod faults;
mod file;
mod links;
mod overrides;
mod presets;
mod route;

use std::path::Path;

use ranklens_model::Rank;
use rustc_hash::FxHashMap;

pub use self::fabric::{Fabric, Graph, Shape, Wire};
pub use self::faults::Fault;
pub(crate) use self::links::{LinkId, Place};
pub use self::presets::{Preset, presets};
pub(crate) use self::route::{Cursor, Hop, Router};
use crate::error::{Error, Source};
use crate::nccl::Nccl;
use crate::yaml::{self, Node};

/// The most ranks that a topology may have.
pub(crate) const MOST_RANKS: u32 = Rank::LIMIT;
const MOST_LINKS: u64 = 1 << 26;

/// A machine.
#[derive(Debug, Clone)]
pub struct Topology {
    /// The name in results and pictures.
    pub name: String,
    levels: Vec<Level>,
    pub(crate) device: Device,
    pub(crate) nccl: Option<Nccl>,
    faults: Vec<Fault>,
    /// The links that `faults` change; `None` for one that is down.
    changed: FxHashMap<LinkId, Option<Wire>>,
}

/// One level of a machine.
#[derive(Debug, Clone)]
pub struct Level {
    /// What a member is called, such as `node`.
    pub name: String,
    /// The network between the members.
    pub fabric: Fabric,
    /// Which ranks inside a member have this level's links.
    pub ports: Ports,
    /// Ranks inside each member.
    pub inner: u32,
    first_link: LinkId,
    pub(crate) at: Source,
}

/// Which ranks inside a member have the links of its level.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ports {
    /// Every rank has its own.
    All,
    /// Only the rank with this number inside the member.
    Gateway(u32),
    /// The first of every so many ranks.
    Every(u32),
}

/// What a rank's own work costs. Times are in seconds.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Device {
    pub(crate) launch: f64,
    pub(crate) reduce_bandwidth: Option<f64>,
    pub(crate) slot_size: Option<u64>,
    pub(crate) slots: Option<u32>,
}

impl Topology {
    /// Reads a file, or else the preset of that name, and applies `overrides` such as `levels.node.count=9`.
    pub fn load(file_or_preset: &Path, overrides: &[String]) -> Result<Self, Error> {
        let label = file_or_preset.to_string_lossy();
        if file_or_preset.exists() && !(file_or_preset.is_dir() && presets::find(&label).is_ok()) {
            return Self::parse(&label, &yaml::read_file(file_or_preset)?, overrides);
        }
        Self::parse(&label, presets::find(&label)?.text, overrides)
    }

    /// Reads the text of the file called `file`, and applies `overrides`.
    pub fn parse(file: &str, text: &str, overrides: &[String]) -> Result<Self, Error> {
        let mut root = Node::parse(file, text)?;
        overrides::apply(&mut root, overrides)?;
        file::read(&root, &Path::new(file).file_stem().unwrap_or_default().to_string_lossy())
    }

    /// The levels, outermost first.
    pub fn levels(&self) -> &[Level] {
        &self.levels
    }

    /// The links that are slow or down.
    pub fn faults(&self) -> &[Fault] {
        &self.faults
    }

    /// The number of ranks.
    pub fn ranks(&self) -> u32 {
        self.levels[0].inner * self.levels[0].fabric.count
    }

    /// Whether only the links take time.
    pub(crate) fn costs_nothing(&self) -> bool {
        self.nccl.is_none() && self.device == Device::default()
    }

    pub(crate) fn innermost(&self) -> &Level {
        &self.levels[self.levels.len() - 1]
    }

    /// The ranks in one node, which is one copy of the innermost level.
    pub(crate) fn node_size(&self) -> u32 {
        self.innermost().fabric.count
    }

    /// The level that joins nodes, if there is one.
    pub(crate) fn network(&self) -> Option<&Level> {
        self.levels.iter().rev().nth(1)
    }

    /// This machine with room for `ranks`: the outermost level grows or shrinks, if it is a ring, a switch or a fat
    /// tree. Any other shape stays as it is, and must be large enough.
    pub(crate) fn resized(&self, ranks: u32) -> Result<Self, Error> {
        let mut resized = self.clone();
        let outer = &mut resized.levels[0];
        let count = ranks.div_ceil(outer.inner);
        let fits = count <= outer.fabric.count;
        match &mut outer.fabric.shape {
            _ if count == outer.fabric.count || (fits && !self.faults.is_empty()) => return Ok(resized),
            Shape::Grid { axes, .. } if axes.len() == 1 => axes[0] = count,
            Shape::Switch | Shape::FatTree { .. } => {}
            _ if fits => return Ok(resized),
            shape => {
                return Err(outer.at.error(format!(
                    "{ranks} ranks do not fit in {}, and a {} cannot grow by itself; \
                     enlarge it in the file or with --set",
                    self.ranks(),
                    shape.name(),
                )));
            }
        }
        outer.fabric.count = count;
        resized.finish()
    }

    /// Numbers the ranks and links of freshly read or resized levels, and applies the faults.
    fn finish(mut self) -> Result<Self, Error> {
        let ranks = number_ranks(&mut self.levels)?;
        let mut links = 0;
        for level in &mut self.levels {
            level.first_link = links as LinkId;
            links += u64::from(ranks / level.fabric.count) * u64::from(level.fabric.links());
            if links > MOST_LINKS {
                return Err(level.at.error(format!("this makes more than the limit of {MOST_LINKS} links; use fewer")));
            }
        }
        self.apply_faults()?;
        Ok(self)
    }
}

/// Sets each level's `inner`, and returns the number of ranks.
fn number_ranks(levels: &mut [Level]) -> Result<u32, Error> {
    let mut ranks = 1u32;
    for level in levels.iter_mut().rev() {
        level.inner = ranks;
        ranks = ranks.checked_mul(level.fabric.count).filter(|ranks| *ranks <= MOST_RANKS).ok_or_else(|| {
            level.at.error(format!("this makes more than the limit of {MOST_RANKS} ranks; use smaller counts"))
        })?;
    }
    Ok(ranks)
}

impl Level {
    /// How many ranks inside each member have this level's links.
    pub fn rails(&self) -> u32 {
        match self.ports {
            Ports::All => self.inner,
            Ports::Gateway(_) => 1,
            Ports::Every(step) => self.inner / step,
        }
    }

    /// The rank inside a member whose links serve the rank numbered `inside`.
    pub(crate) fn port_for(&self, inside: u32) -> u32 {
        match self.ports {
            Ports::All => inside,
            Ports::Gateway(port) => port,
            Ports::Every(step) => inside - inside % step,
        }
    }

    /// The member that holds `rank`.
    pub fn member_of(&self, rank: u32) -> u32 {
        rank / self.inner % self.fabric.count
    }
}

//! The topologies that `simulate` and `predict` are given.

use std::path::PathBuf;

use ranklens_sim::Topology;

/// Loads files or presets, and numbers those that would have the same name.
pub(super) fn load_topologies(paths: &[PathBuf], overrides: &[String]) -> anyhow::Result<Vec<Topology>> {
    let mut topologies: Vec<Topology> = Vec::new();
    for path in paths {
        let mut topology = Topology::load(path, overrides)?;
        topology.name = unused_name(&topology.name, |name| topologies.iter().any(|other| other.name == name));
        topologies.push(topology);
    }
    Ok(topologies)
}

/// `wanted`, or else that with the first number that makes it new.
pub(super) fn unused_name(wanted: &str, is_taken: impl Fn(&str) -> bool) -> String {
    let mut names = std::iter::once(wanted.to_owned()).chain((2..).map(|number| format!("{wanted}-{number}")));
    names.find(|name| !is_taken(name)).unwrap_or_default()
}

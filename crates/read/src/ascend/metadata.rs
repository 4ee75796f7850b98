//! profiler_info_N.json and profiler_metadata.json: the rank, the parallel sizes and the groups.

use std::io::{BufReader, Read};

use ranklens_model::{ParallelSizes, Rank};
use serde_json::Value;

/// The largest file that is read. The default group of a million ranks takes half of it.
const LARGEST: u64 = 16 << 20;

/// What either file says.
#[derive(Debug, Default)]
pub(super) struct Metadata {
    pub(super) rank: Option<Rank>,
    pub(super) world_size: Option<u32>,
    pub(super) sizes: ParallelSizes,
    pub(super) groups: Vec<NamedGroup>,
}

/// An entry of `parallel_group_info`. Its key may hold an address, so only the hash is kept.
#[derive(Debug)]
pub(super) struct NamedGroup {
    pub(super) hash: u64,
    pub(super) name: Option<String>,
    pub(super) members: Option<Vec<Rank>>,
    own_rank: Option<Rank>,
}

impl Metadata {
    /// What this says, and what `other` says beyond it.
    pub(super) fn or(mut self, other: Self) -> Self {
        self.groups.extend(other.groups);
        let (rank, world_size) = (self.rank.or(other.rank), self.world_size.or(other.world_size));
        Self { rank, world_size, sizes: self.sizes.or(other.sizes), groups: self.groups }
    }
}

pub(super) fn read(input: impl Read) -> serde_json::Result<Metadata> {
    let file: Value = serde_json::from_reader(BufReader::new(input.take(LARGEST)))?;
    let arguments = &file["distributed_args"];
    let size = |name: &str| number(&arguments[name]).filter(|&size| size > 0);
    let groups = file["parallel_group_info"].as_object().into_iter().flatten();
    let groups: Vec<NamedGroup> = groups.map(|(id, group)| named_group(id, group)).collect();
    let everyone = groups.iter().find(|group| group.name.as_deref() == Some("default_group"));
    let rank = number(&file["rank_id"]).or_else(|| number(&arguments["rank"])).map(Rank);
    Ok(Metadata {
        rank: rank.or_else(|| groups.iter().find_map(|group| group.own_rank)),
        world_size: size("world_size").or_else(|| Some(everyone?.members.as_ref()?.len() as u32)),
        sizes: ParallelSizes {
            tp: size("tensor_model_parallel_size"),
            cp: size("context_parallel_size"),
            ep: size("expert_model_parallel_size"),
            pp: size("pipeline_model_parallel_size"),
            dp: size("data_parallel_size"),
        },
        groups,
    })
}

/// A rank or a size, which some releases write as a string.
fn number(value: &Value) -> Option<u32> {
    let number = value.as_u64().or_else(|| value.as_str()?.parse().ok())?;
    u32::try_from(number).ok().filter(|&number| number < Rank::LIMIT)
}

fn named_group(id: &str, group: &Value) -> NamedGroup {
    let ranks = group["global_ranks"].as_array().filter(|ranks| !ranks.is_empty());
    let members: Option<Vec<Rank>> = ranks.and_then(|ranks| ranks.iter().map(|rank| number(rank).map(Rank)).collect());
    NamedGroup {
        hash: hash(id),
        name: group["group_name"].as_str().filter(|name| !name.is_empty()).map(str::to_owned),
        own_rank: number(&group["group_rank"]).and_then(|own| members.as_ref()?.get(own as usize).copied()),
        members,
    }
}

/// The number that follows `@` in the names of a group's operations.
fn hash(id: &str) -> u64 {
    let half = |factor: u32| id.chars().fold(0u32, |sum, letter| sum.wrapping_mul(factor).wrapping_add(letter.into()));
    u64::from(half(29)) << 32 | u64::from(half(131))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn group_ids_hash_as_in_a_real_run() {
        assert_eq!(["group_name_0", "group_name_19"].map(hash), [5862276093215481612, 3985310405473756128]);
    }
}

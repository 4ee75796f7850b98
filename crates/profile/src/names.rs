//! The dimension that a group's recorded name stands for.

use ranklens_model::Dimension;

/// The names that MindSpeed, Megatron and DeviceMesh give their groups. Names match whole: `dp_cp` is DP, not CP.
const NAMES: [(Dimension, &[&str]); 8] = [
    (
        Dimension::Tp,
        &[
            "tp",
            "ep_tp",
            "etp",
            "nd1_dim1",
            "nd1_dim2",
            "nd2_dim1",
            "nd2_dim2",
            "tensor_model_parallel",
            "expert_tensor_parallel",
        ],
    ),
    (
        Dimension::Cp,
        &["cp", "cp2", "hcp", "cp_ring", "cp_ring_intra", "cp_ring_intra_overlap", "cp_ulysses", "context_parallel"],
    ),
    (
        Dimension::Ep,
        &["ep", "exp", "tp_exp", "tp_ep_mp", "deep_ep", "expert_model_parallel", "expert_tensor_and_model_parallel"],
    ),
    (Dimension::Pp, &["pp", "pp_new_stream", "pipeline_model_parallel"]),
    (
        Dimension::Dp,
        &[
            "dp",
            "dp_cp",
            "intra_dp_cp",
            "inter_dp_cp",
            "inner_dp",
            "dp_shard",
            "dp_shard_cp",
            "dp_replicate",
            "fsdp",
            "data_parallel",
            "data_parallel_group_with_cp",
            "intra_partial_data_parallel_group_with_cp",
            "inter_partial_data_parallel_group_with_cp",
        ],
    ),
    (
        Dimension::ExpertDp,
        &["ep_dp", "dp_modulo_exp", "dp_modulo_exp_cp", "intra_ep_dp", "inter_ep_dp", "efsdp", "expert_data_parallel"],
    ),
    (Dimension::Embedding, &["embd", "pos_embd", "embedding", "position_embedding"]),
    (
        Dimension::Other,
        &[
            "mp",
            "mp_exp",
            "tp_dp",
            "tp_dp_cp",
            "tp_cp",
            "tp_ep_pp",
            "model_parallel",
            "tensor_and_data_parallel",
            "tensor_and_data_parallel_group_with_cp",
            "tensor_and_context_parallel",
            "expert_tensor_model_pipeline_parallel",
        ],
    ),
];

/// The dimension of a group with this name, if the name is a known one other than that of the default group.
pub(crate) fn dimension_of(name: &str) -> Option<Dimension> {
    let name = name.to_ascii_lowercase();
    let name = name.trim_start_matches("mesh_").trim_end_matches("_gloo").trim_end_matches("_group");
    if name.starts_with("hierarchical_context_parallel") {
        return Some(Dimension::Cp);
    }
    NAMES.iter().find(|(_, names)| names.contains(&name)).map(|&(dimension, _)| dimension)
}

/// Whether this is a name of the group of all ranks.
pub(crate) fn is_default(name: &str) -> bool {
    matches!(name, "default_pg" | "default_group" | "mesh_default")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_match_whole_in_every_framework_s_spelling() {
        let names = [
            "dp_cp",
            "DATA_PARALLEL_GROUP_WITH_CP",
            "EXPERT_DATA_PARALLEL_GROUP",
            "mesh_tp",
            "HIERARCHICAL_CONTEXT_PARALLEL_GROUP_L1",
            "MODEL_PARALLEL_GROUP",
            "mesh_dim_0",
        ];
        let found = names.map(|name| dimension_of(name).map_or("none", Dimension::name));
        assert_eq!(found, ["dp", "dp", "expert_dp", "tp", "cp", "other", "none"]);
    }
}

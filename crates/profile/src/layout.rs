//! Which ranks form the groups of each dimension, given the parallel sizes and Megatron's order of ranks.

use ranklens_model::{Dimension, ParallelSizes, Rank};

use crate::ProfileError;

/// The groups that a job of certain sizes has.
#[derive(Debug)]
pub(crate) struct Layout {
    pub(crate) sizes: ParallelSizes,
    pub(crate) world_size: u32,
    /// One for each dimension that the job is split along.
    plain: Vec<(Dimension, Shape)>,
    /// Groups that span several dimensions, or a part of one.
    derived: Vec<(Dimension, Shape)>,
}

/// The axes along which a group's members differ, innermost first.
#[derive(Debug, Clone)]
struct Shape(Vec<Axis>);

#[derive(Debug, Clone, Copy)]
struct Axis {
    stride: u32,
    size: u32,
    /// Whether only the first and the last place count.
    ends_only: bool,
}

fn axis(stride: u32, size: u32) -> Axis {
    Axis { stride, size, ends_only: false }
}

impl Shape {
    fn size(&self) -> u32 {
        self.0.iter().map(|axis| if axis.ends_only { axis.size.min(2) } else { axis.size }).product()
    }

    /// The lowest rank of the group of this shape that holds `rank`, if there is one.
    fn first_member(&self, rank: Rank) -> Option<u32> {
        self.0.iter().try_fold(rank.0, |first, axis| {
            let place = rank.0 / axis.stride % axis.size;
            (!axis.ends_only || place == 0 || place == axis.size - 1).then(|| first - place * axis.stride)
        })
    }
}

/// What is known of a group's members.
#[derive(Clone, Copy)]
pub(crate) struct Members<'a> {
    /// Ranks that are in it.
    pub(crate) ranks: &'a [Rank],
    pub(crate) size: Option<u32>,
    /// Ranks that are not among `ranks` only if they are not in it.
    pub(crate) witnesses: &'a [Rank],
}

impl Layout {
    /// A size that is not given is 1, but DP takes the ranks that the others leave. `None` without any size.
    pub(crate) fn new(
        sizes: ParallelSizes,
        world: Option<u32>,
        pp_before_dp: bool,
    ) -> Result<Option<Self>, ProfileError> {
        if sizes == ParallelSizes::default() {
            return Ok(None);
        }
        let [tp, cp, ep, pp] = [sizes.tp, sizes.cp, sizes.ep, sizes.pp].map(|size| size.unwrap_or(1));
        let replica = tp.saturating_mul(cp).saturating_mul(pp);
        let dp = sizes.dp.or(world.map(|world| (world / replica).max(1))).unwrap_or(1);
        let total = replica.saturating_mul(dp);
        if total > Rank::LIMIT || world.is_some_and(|world| world != total) {
            return Err(ProfileError::Sizes { tp, cp, pp, dp, world });
        }
        let (dp_stride, pp_stride) = if pp_before_dp { (replica, tp * cp) } else { (tp * cp, tp * cp * dp) };
        let (tensor, context, data, stage) = (axis(1, tp), axis(tp, cp), axis(dp_stride, dp), axis(pp_stride, pp));
        let mut plain = vec![
            (Dimension::Tp, vec![tensor]),
            (Dimension::Cp, vec![context]),
            (Dimension::Pp, vec![stage]),
            (Dimension::Dp, vec![data]),
        ];
        let mut derived = vec![
            (Dimension::Dp, vec![context, data]),
            (Dimension::Embedding, vec![Axis { ends_only: true, ..stage }]),
            (Dimension::Other, vec![tensor, stage]),
            (Dimension::Other, vec![tensor, context]),
            (Dimension::Other, vec![tensor, data]),
            (Dimension::Other, vec![tensor, context, data]),
            (Dimension::Other, vec![axis(1, total)]),
        ];
        // Experts are laid out over the ranks of one stage: after TP, or in older releases after TP and CP.
        let fits = |inner: u32| {
            ep > 1 && (tp * cp * dp / inner).is_multiple_of(ep) && !(pp_before_dp && pp > 1 && cp > 1 && inner == tp)
        };
        if fits(tp) {
            let stride = if cp == 1 { dp_stride } else { tp };
            let (experts, copies) = (axis(stride, ep), axis(stride * ep, cp * dp / ep));
            plain.extend([(Dimension::Ep, vec![experts]), (Dimension::ExpertDp, vec![copies])]);
            derived.push((Dimension::Ep, vec![tensor, experts]));
        }
        if cp > 1 && fits(tp * cp) {
            let (experts, copies) = (axis(dp_stride, ep), axis(dp_stride * ep, dp / ep));
            derived.extend([(Dimension::Ep, vec![experts]), (Dimension::ExpertDp, vec![context, copies])]);
        }
        let shapes = |list: Vec<(Dimension, Vec<Axis>)>| {
            list.into_iter()
                .map(|(dimension, axes)| (dimension, Shape(axes)))
                .filter(|(_, shape)| shape.size() > 1)
                .collect()
        };
        let sizes = ParallelSizes { tp: Some(tp), cp: Some(cp), ep: Some(ep), pp: Some(pp), dp: Some(dp) };
        Ok(Some(Self { sizes, world_size: total, plain: shapes(plain), derived: shapes(derived) }))
    }

    /// The dimensions that a group with these members can belong to.
    pub(crate) fn candidates(&self, members: Members<'_>) -> Vec<Dimension> {
        let fitting = |list: &[(Dimension, Shape)]| -> Vec<(Dimension, u32)> {
            list.iter()
                .filter(|(_, shape)| fits(shape, members))
                .map(|(dimension, shape)| (*dimension, shape.size()))
                .collect()
        };
        let (plain, mut derived) = (fitting(&self.plain), fitting(&self.derived));
        // A derived group that has the very members of a plain one is far the rarer of the two.
        derived.retain(|(_, size)| plain.iter().all(|(_, plain_size)| plain_size != size));
        let purposeful = derived.iter().filter(|(dimension, _)| *dimension != Dimension::Other);
        let sizes: Vec<u32> = purposeful.map(|(_, size)| *size).collect();
        derived.retain(|(dimension, size)| *dimension != Dimension::Other || !sizes.contains(size));
        let mut dimensions: Vec<Dimension> = plain.into_iter().chain(derived).map(|(dimension, _)| dimension).collect();
        dimensions.sort_unstable();
        dimensions.dedup();
        dimensions
    }
}

fn fits(shape: &Shape, members: Members<'_>) -> bool {
    if members.size.is_some_and(|size| size != shape.size()) {
        return false;
    }
    let Some(&any) = members.ranks.first() else { return members.size.is_some() };
    let first = shape.first_member(any);
    let inside = |ranks: &[Rank]| ranks.iter().filter(|&&rank| shape.first_member(rank) == first).count();
    first.is_some() && inside(members.ranks) == members.ranks.len() && inside(members.witnesses) <= members.ranks.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn candidates([tp, cp, ep, pp, dp]: [u32; 5], pp_before_dp: bool, ranks: &[u32]) -> String {
        let [tp, cp, ep, pp, dp] = [tp, cp, ep, pp, dp].map(Some);
        let layout = Layout::new(ParallelSizes { tp, cp, ep, pp, dp }, None, pp_before_dp).unwrap().unwrap();
        let ranks: Vec<Rank> = ranks.iter().copied().map(Rank).collect();
        let found = layout.candidates(Members { ranks: &ranks, size: Some(ranks.len() as u32), witnesses: &[] });
        found.iter().map(|dimension| dimension.name()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn groups_are_recognised_by_their_strides() {
        let cases: [([u32; 5], &[u32], &str); 11] = [
            ([2, 2, 1, 2, 2], &[4, 5], "tp"),
            ([2, 2, 1, 2, 2], &[5, 7], "cp"),
            ([2, 2, 1, 2, 2], &[9, 13], "dp"),
            ([2, 2, 1, 2, 2], &[1, 3, 5, 7], "dp"),
            ([2, 2, 1, 2, 2], &[3, 11], "pp"),
            ([2, 2, 1, 2, 2], &[1, 2], ""),
            ([1, 1, 1, 4, 2], &[1, 7], "embedding"),
            ([2, 1, 2, 1, 4], &[5, 7], "ep"),
            ([2, 1, 2, 1, 4], &[1, 5], "expert_dp"),
            ([2, 1, 4, 1, 4], &[1, 3, 5, 7], "ep dp"),
            ([2, 1, 1, 1, 2], &[0, 1, 2, 3], "other"),
        ];
        for (sizes, ranks, expected) in cases {
            assert_eq!(candidates(sizes, false, ranks), expected, "{sizes:?} {ranks:?}");
        }
        assert_eq!(candidates([2, 1, 1, 2, 2], true, &[0, 2]), "pp");
    }

    #[test]
    fn without_a_recorded_size_the_other_profiles_show_who_is_no_member() {
        let sizes = ParallelSizes { cp: Some(2), pp: Some(2), dp: Some(2), ..ParallelSizes::default() };
        let layout = Layout::new(sizes, None, false).unwrap().unwrap();
        let all: Vec<Rank> = (0..8).map(Rank).collect();
        let first_four = |witnesses| layout.candidates(Members { ranks: &all[..4], size: None, witnesses });
        assert_eq!(first_four(&all), [Dimension::Dp]);
        assert_eq!(first_four(&all[..4]), [Dimension::Dp, Dimension::Other]);
    }

    #[test]
    fn sizes_must_multiply_to_the_ranks_of_the_job() {
        let sizes = ParallelSizes { tp: Some(4), ..ParallelSizes::default() };
        assert_eq!(Layout::new(sizes, Some(16), false).unwrap().unwrap().sizes.dp, Some(4));
        assert!(Layout::new(sizes, Some(6), false).is_err());
    }
}

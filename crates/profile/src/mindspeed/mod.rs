//! The method of MindSpeed's auto-tuner, whose figures feed its cost model.
//!
//! The figures must equal MindSpeed's, so its quirks are kept on purpose; docs/mindspeed.md lists where they mislead.
//! Nothing here is shared with the exact method.

mod figures;
mod kernels;
mod queue;

use std::collections::{BTreeMap, VecDeque};

use ranklens_model::{AscendTables, Dimension, Job, ParallelSizes, Rank, Source, name_ranks};
use rustc_hash::FxHashMap;

use self::figures::{Common, Data, Expert, Operation, Pipeline, Tensor};
pub use self::figures::{Dimensions, MindSpeed, RankFigures, Row};
use crate::ProfileError;

/// What MindSpeed is told about a job.
#[derive(Debug, Clone, Copy)]
pub struct Settings {
    /// A size that is not given is the one that the profile records, else 1.
    pub sizes: ParallelSizes,
    /// Whether the model has experts.
    pub has_experts: bool,
    /// Whether the expert groups span the tensor-parallel ranks too.
    pub tp_extends_ep: bool,
    /// An operation counts as stalled when more than this share of it is not transit.
    pub wait_time_ratio: f64,
    /// The step to analyse, instead of the first.
    pub step: Option<u32>,
}

/// Why a rank has no figures. All but the first two are places where MindSpeed itself crashes.
#[derive(Debug, thiserror::Error)]
enum Failure {
    #[error("it needs the {0} of an Ascend profile at Level1 or Level2, and there is none")]
    Missing(&'static str),
    #[error("communication.json has no step {0}")]
    NoStep(u32),
    #[error(
        "no group is left for {0}: it sees only groups with two or more operations other than allReduce, \
         and hands them to TP, CP, EP, PP and DP in turn"
    )]
    NoGroup(Dimension),
    #[error("the group that it takes for ep holds nothing but allGather")]
    OnlyAllGathers,
    #[error("it divides by the Elapse Time of {0}, which is 0")]
    NoTime(String),
    #[error("{0} has no Transit Time(ms)")]
    NoTransit(String),
    #[error("the name {0} has no group digits")]
    OddName(String),
}

/// Analyses each rank by itself. Ranks that fail get a note, unless all do.
pub fn analyse(job: &Job, settings: Settings) -> Result<MindSpeed, ProfileError> {
    let mut figures = Vec::new();
    let mut failures: BTreeMap<String, Vec<Rank>> = BTreeMap::new();
    for process in &job.processes {
        let timeline = process.track(Source::Trace).and_then(|track| track.timeline.as_ref());
        let Some((rank, timeline)) = process.rank.zip(timeline) else { continue };
        let Some(tables) = &timeline.tables else { continue };
        match analyse_rank(tables, &Settings { sizes: settings.sizes.or(timeline.sizes), ..settings }) {
            Ok((step, dimensions)) => figures.push(RankFigures { rank, step, dimensions }),
            Err(failure) => failures.entry(failure.to_string()).or_default().push(rank),
        }
    }
    let describe = |(why, ranks)| format!("The MindSpeed method has no figures for {}: {why}.", name_ranks(ranks));
    let failures: Vec<String> = failures.into_iter().map(describe).collect();
    let notes = [job.notes.clone(), failures.clone()].concat();
    if figures.is_empty() {
        let none = "The MindSpeed method reads only Ascend profiles of known rank, and there is none.".to_owned();
        let causes = job.notes.iter().take(1).chain([failures.first().unwrap_or(&none)]);
        return Err(ProfileError::MindSpeed(causes.cloned().collect::<Vec<_>>().join("\n")));
    }
    Ok(MindSpeed { method: "mindspeed", ranks: figures, notes })
}

fn analyse_rank(tables: &AscendTables, settings: &Settings) -> Result<(Option<u32>, Dimensions), Failure> {
    let records = tables.operations.as_ref().ok_or(Failure::Missing("communication.json"))?;
    let rows = tables.kernels.as_ref().ok_or(Failure::Missing("kernel_details.csv"))?;
    let step = settings.step.or_else(|| records.first()?.step);
    let records = records.iter().filter(|record| record.step == step);
    if let (Some(step), None) = (settings.step, records.clone().next()) {
        return Err(Failure::NoStep(step));
    }
    let mut queue = queue::queue(records)?;
    let rule = WaitRule { threshold: settings.wait_time_ratio, overlaps: kernels::overlap_records(rows) };
    let ParallelSizes { tp, cp, ep, pp, dp } = settings.sizes;
    let [tp, cp, ep, pp, dp] = [tp, cp, ep, pp, dp].map(|size| u64::from(size.unwrap_or(1)));
    let take = |queue: &mut VecDeque<_>, dimension| queue.pop_front().ok_or(Failure::NoGroup(dimension));

    let mut result = Dimensions::default();
    if tp > 1 {
        result.tp = rule.tensor(&take(&mut queue, Dimension::Tp)?, pp > 1)?;
    }
    if cp > 1 {
        rule.count_all(&mut result.cp.common, &take(&mut queue, Dimension::Cp)?)?;
        result.cp.vector_time_ms = kernels::vector_ms(rows);
    }
    if settings.has_experts {
        let mut group = take(&mut queue, Dimension::Ep)?;
        queue::fold_all_gathers(&mut group);
        let is_split = ep > 1 || (settings.tp_extends_ep && tp > 1);
        if is_split || group.first().ok_or(Failure::OnlyAllGathers)?.name.contains("alltoall") {
            result.ep = expert(group);
        } else {
            queue.push_front(group);
        }
    }
    if pp > 1 {
        result.pp = rule.pipeline(&take(&mut queue, Dimension::Pp)?)?;
    }
    if dp * cp > 1 {
        let dense = take(&mut queue, Dimension::Dp)?;
        result.dp = rule.data(&dense, &queue.pop_front().filter(|_| dp * cp != ep).unwrap_or_default())?;
    }
    Ok((step, result))
}

/// Case matters, so `batchSendRecv` is not directed.
fn is_directed(name: &str) -> bool {
    name.contains("send") || name.contains("receive")
}

/// The time of the operations whose names contain `part`.
fn elapse_of(group: &[Operation], part: &str) -> f64 {
    let named = group.iter().filter(|operation| operation.name.contains(part));
    named.fold(0.0, |sum, operation| sum + operation.elapse_ms)
}

/// The shortest time, where a running minimum of 0 counts as none yet.
fn shortest<'a>(operations: impl Iterator<Item = &'a Operation>) -> f64 {
    operations.fold(0.0, |least, next| if least == 0.0 { next.elapse_ms } else { next.elapse_ms.min(least) })
}

fn expert(group: Vec<Operation>) -> Expert {
    let total_time_ms = elapse_of(&group, "");
    let min_comm_time_ms = group.len() as f64 * shortest(group.iter());
    let wait_time_ms = if min_comm_time_ms == 0.0 { 0.0 } else { total_time_ms - min_comm_time_ms };
    Expert { common: Common { total_time_ms, wait_time_ms, details: group, ..Common::default() }, min_comm_time_ms }
}

/// Tells waiting from the usual overhead, by a running share of the time that is not transit.
struct WaitRule<'a> {
    threshold: f64,
    /// Microseconds, by operation name.
    overlaps: FxHashMap<&'a str, f64>,
}

impl WaitRule<'_> {
    /// Adds an operation to a dimension's total and wait. A stalled one gives its time without the waiting.
    fn count(&self, sums: &mut Common, operation: &Operation) -> Result<Option<f64>, Failure> {
        let elapse = operation.elapse_ms;
        let transit = operation.transit_ms.ok_or_else(|| Failure::NoTransit(operation.name.clone()))?;
        if elapse == 0.0 {
            return Err(Failure::NoTime(operation.name.clone()));
        }
        let (idle, working) = (elapse - transit, sums.total_time_ms - sums.wait_time_ms);
        sums.total_time_ms += elapse;
        sums.details.push(operation.clone());
        if idle / elapse <= self.threshold {
            sums.avg_ratio = (working * sums.avg_ratio + idle) / (sums.total_time_ms - sums.wait_time_ms);
            return Ok(None);
        }
        if sums.avg_ratio <= 0.0001 {
            sums.avg_ratio = self.threshold;
        }
        sums.wait_time_ms = sums.wait_time_ms + idle - sums.avg_ratio * elapse;
        Ok(Some(transit + sums.avg_ratio * elapse))
    }

    fn overlap_ms(&self, operation: &Operation) -> Option<f64> {
        self.overlaps.get(operation.name.as_str()).map(|micros| micros / 1000.0)
    }

    /// Counts operations, with their overlap, as every dimension but TP does.
    fn count_all<'a>(&self, sums: &mut Common, group: impl IntoIterator<Item = &'a Operation>) -> Result<(), Failure> {
        for operation in group {
            self.count(sums, operation)?;
            sums.overlap_time_ms += self.overlap_ms(operation).unwrap_or(0.0);
        }
        Ok(())
    }

    /// Without a pipeline, it skips what it takes for the output layer: from a late allReduce to the next reduceScatter.
    fn tensor(&self, group: &[Operation], has_pipeline: bool) -> Result<Tensor, Failure> {
        let mut tensor = Tensor::default();
        let (mut scatters, mut skipping) = (0, false);
        for operation in group {
            let is_scatter = operation.name.contains("reduceScatter");
            scatters += usize::from(is_scatter);
            if skipping {
                skipping = !is_scatter;
                continue;
            }
            skipping = !has_pipeline && operation.name.contains("allReduce") && scatters > 2;
            if !is_scatter && !operation.name.contains("allGather") {
                continue;
            }
            match (self.count(&mut tensor.common, operation)?, self.overlap_ms(operation)) {
                (_, None) => tensor.fixed_time_ms += operation.elapse_ms,
                (None, Some(overlap)) => tensor.common.overlap_time_ms += overlap,
                (Some(corrected), Some(overlap)) => {
                    tensor.common.overlap_time_ms += corrected;
                    tensor.fixed_wait_time_ms += overlap;
                }
            }
        }
        Ok(tensor)
    }

    fn pipeline(&self, group: &[Operation]) -> Result<Pipeline, Failure> {
        let mut common = Common::default();
        self.count_all(&mut common, group)?;
        Ok(Pipeline { common, min_pp_time: shortest(group.iter().filter(|operation| is_directed(&operation.name))) })
    }

    fn data(&self, dense: &[Operation], experts: &[Operation]) -> Result<Data, Failure> {
        let is_sharded =
            |operation: &&Operation| matches!(operation.name.split('_').nth(1), Some("reduceScatter" | "allGather"));
        let mut common = Common::default();
        self.count_all(&mut common, dense.iter().chain(experts).filter(is_sharded))?;
        Ok(Data {
            common,
            other_zero_time_ms: elapse_of(dense, ""),
            other_ag_time_ms: elapse_of(dense, "allGather"),
            other_rs_time_ms: elapse_of(dense, "reduceScatter"),
            mlp_zero_time_ms: elapse_of(experts, ""),
            mlp_ag_time_ms: elapse_of(experts, "allGather"),
            mlp_rs_time_ms: elapse_of(experts, "reduceScatter"),
        })
    }
}

#[cfg(test)]
mod tests {
    use ranklens_model::{AscendCore, AscendKernel, AscendOperation};

    use super::*;

    const ONES: ParallelSizes = ParallelSizes { tp: None, cp: None, ep: None, pp: None, dp: None };

    /// Operations as (kind, group, elapse, transit), one after another.
    fn run(operations: &[(&str, u32, f64, f64)], sizes: ParallelSizes) -> Result<Dimensions, Failure> {
        let record = |(index, &(kind, group, elapse_ms, transit))| AscendOperation {
            name: format!("hcom_{kind}__{group}_{index}_1@7{group}"),
            start_us: 1.0 + index as f64,
            elapse_ms,
            transit_ms: Some(transit),
            ..AscendOperation::default()
        };
        let operations = Some(operations.iter().enumerate().map(record).collect());
        let has_experts = sizes.ep.is_some();
        let settings = Settings { sizes, has_experts, tp_extends_ep: false, wait_time_ratio: 0.2, step: None };
        Ok(analyse_rank(&AscendTables { operations, kernels: Some(Vec::new()) }, &settings)?.1)
    }

    #[test]
    fn only_the_excess_over_the_usual_overhead_is_waiting() {
        let operations = [("allGather", 1, 10.0, 9.0), ("allGather", 1, 10.0, 2.0), ("reduceScatter", 1, 5.0, 0.0)];
        let tp = run(&operations, ParallelSizes { tp: Some(2), ..ONES }).unwrap().tp;
        assert_eq!([tp.common.total_time_ms, tp.common.wait_time_ms, tp.common.avg_ratio], [25.0, 11.5, 0.1]);
        assert_eq!(tp.fixed_time_ms, 25.0);
    }

    #[test]
    fn all_gathers_fold_into_the_next_expert_operation() {
        let kinds = [("allGather", 1.0), ("allGather", 2.0), ("alltoall", 4.0), ("alltoall", 5.0), ("allGather", 9.0)];
        let operations = kinds.map(|(kind, elapse)| (kind, 1, elapse, 0.0));
        let ep = run(&operations, ParallelSizes { ep: Some(2), ..ONES }).unwrap().ep;
        assert_eq!([ep.common.total_time_ms, ep.min_comm_time_ms, ep.common.wait_time_ms], [12.0, 10.0, 2.0]);
    }

    #[test]
    fn where_mindspeed_crashes_the_cause_is_named() {
        let data = ParallelSizes { dp: Some(2), ..ONES };
        assert!(matches!(run(&[("allReduce", 1, 1.0, 1.0); 3], data), Err(Failure::NoGroup(Dimension::Dp))));
        assert!(matches!(run(&[("allGather", 1, 0.0, 0.0); 2], data), Err(Failure::NoTime(_))));
        let one_expert_rank = ParallelSizes { ep: Some(1), ..ONES };
        assert!(matches!(run(&[("allGather", 1, 1.0, 1.0); 2], one_expert_rank), Err(Failure::OnlyAllGathers)));
    }

    #[test]
    fn overlap_and_vector_time_see_only_nearby_rows() {
        let rows = [
            ("MatMul", AscendCore::Other, 0.0, 12.0),
            ("hcom_send__1_0_1", AscendCore::Communication, 10.0, 20.0),
            ("Add", AscendCore::Vector, 13.0, 3.0),
            ("AddGrad", AscendCore::Vector, 16.0, 4.0),
            ("Mul", AscendCore::Vector, 20.0, 5.0),
        ];
        let rows = rows.map(|(name, core, start_us, duration_us)| AscendKernel {
            name: name.into(),
            core,
            start_us,
            duration_us,
        });
        assert_eq!(kernels::overlap_records(&rows)["hcom_send__1_0_1"], 2.0 + 3.0 + 4.0);
        assert_eq!(kernels::vector_ms(&rows), 0.008);
    }
}

//! The JSON of rccl-tests (`-Z json -x FILE`): one flat record for each size and placement, as lines or in a list.

use std::sync::Arc;

use ranklens_model::{Collective, MeasuredRun, Measurements, Rank, units};
use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde_json::Value;

/// rccl-tests writes the processes of the group as `ranksPerNode`, and so `nodes` is 1 on any number of nodes. It is
/// believed only of a group that a usual node holds.
const USUAL_NODE: u32 = 8;

/// What the records of one run share. A build without MPI writes `gpus` in place of the four counts.
#[derive(Clone, Deserialize, PartialEq, Eq, Hash)]
#[serde(rename_all = "camelCase")]
struct Setting {
    name: String,
    nodes: Option<u32>,
    ranks: Option<u32>,
    #[serde(alias = "gpus")]
    gpus_per_rank: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Timing {
    size: u64,
    in_place: u8,
    time: f64,
    alg_bw: f64,
    bus_bw: f64,
}

/// The records of one file, by run.
#[derive(Default)]
pub(super) struct Records {
    runs: Vec<(Setting, Vec<Timing>)>,
    index_of: FxHashMap<Setting, usize>,
    damaged: usize,
}

impl Records {
    pub(super) fn add(&mut self, record: &Value) {
        match (Setting::deserialize(record), Timing::deserialize(record)) {
            (_, Ok(Timing { size: 0, .. })) => {}
            (Ok(setting), Ok(timing)) if super::is_plausible(timing.size, timing.time) => {
                let index = *self.index_of.entry(setting).or_insert_with_key(|setting| {
                    self.runs.push((setting.clone(), Vec::new()));
                    self.runs.len() - 1
                });
                self.runs[index].1.push(timing);
            }
            _ => self.damaged += 1,
        }
    }

    pub(super) fn finish(self, file: &Arc<str>, found: &mut Measurements) {
        if self.damaged > 0 {
            found
                .notes
                .push(format!("{file}: {} without a usable time left out.", units::counted(self.damaged, "row")));
        }
        for (setting, timings) in self.runs {
            match Collective::from_name(&setting.name) {
                Some(collective) => found.runs.push(run(file, collective, &setting, &timings)),
                None => found.notes.push(format!("{file}: left out, because {:?} is not simulated.", setting.name)),
            }
        }
    }
}

fn run(file: &Arc<str>, collective: Collective, setting: &Setting, timings: &[Timing]) -> MeasuredRun {
    let mut run = MeasuredRun { collectives: vec![collective], ..MeasuredRun::new(file.clone(), None) };
    let placement = timings.iter().map(|timing| timing.in_place).min();
    let used = timings.iter().filter(|timing| Some(timing.in_place) == placement);
    run.times = used.map(|timing| (timing.size, timing.time)).collect();
    // Under NCCL_TESTS_SPLIT the count is that of all groups, which the bandwidths then contradict.
    let agrees = |ranks: &u32| {
        let factor = collective.bus_factor(*ranks as usize);
        timings.iter().all(|timing| timing.alg_bw < 1.0 || (timing.bus_bw / timing.alg_bw - factor).abs() < 0.01)
    };
    let processes = setting.ranks.unwrap_or(1);
    run.ranks =
        processes.checked_mul(setting.gpus_per_rank).filter(|ranks| (1..=Rank::LIMIT).contains(ranks)).filter(agrees);
    if run.ranks.is_some() {
        run.nodes = if processes == 1 { Some(1) } else { setting.nodes.filter(|nodes| *nodes > 1) };
    }
    run.likely_nodes = run.ranks.filter(|ranks| *ranks <= USUAL_NODE).map(|_| 1);
    run
}

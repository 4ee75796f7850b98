//! Plays a TP x CP x EP x PP x DP job on paper, so that every figure of its profile is known beforehand.

use std::collections::BTreeMap;

use ranklens_model::Dimension;

/// Nanoseconds of one layer's compute, of any transfer, and of the compute that runs during DP's all-gather.
pub(crate) const COMPUTE: i64 = 2_000_000;
pub(crate) const TRANSIT: i64 = 400_000;
pub(crate) const HIDDEN: i64 = 150_000;
/// The float elements in the larger buffer of every call.
pub(crate) const ELEMENTS: u64 = 1 << 20;
const MICROBATCHES: usize = 2;
const LAYERS: usize = 2;

#[derive(Debug, Clone)]
pub(crate) struct Plan {
    pub(crate) tp: u32,
    pub(crate) cp: u32,
    /// Divides `dp`.
    pub(crate) ep: u32,
    pub(crate) pp: u32,
    pub(crate) dp: u32,
    pub(crate) steps: u32,
    /// Ranks, each with the nanoseconds that it adds to every layer and the steps in which it does.
    pub(crate) slow: Vec<(u32, i64, std::ops::Range<u32>)>,
    /// The most nanoseconds that chance adds to a layer.
    pub(crate) jitter: u64,
    pub(crate) seed: u64,
}

impl Plan {
    pub(crate) fn new([tp, cp, ep, pp, dp]: [u32; 5]) -> Self {
        Self { tp, cp, ep, pp, dp, steps: 3, slow: Vec::new(), jitter: 0, seed: 1 }
    }

    pub(crate) fn with_slow(mut self, rank: u32, extra: i64) -> Self {
        self.slow.push((rank, extra, 0..u32::MAX));
        self
    }

    pub(crate) fn world(&self) -> u32 {
        self.tp * self.cp * self.pp * self.dp
    }

    /// The members of `rank`'s group, in Megatron's order of ranks.
    fn members(&self, dimension: Dimension, rank: u32) -> Vec<u32> {
        let inner = self.tp * self.cp;
        let (stride, size) = match dimension {
            Dimension::Tp => (1, self.tp),
            Dimension::Cp => (self.tp, self.cp),
            Dimension::Ep => (inner, self.ep),
            Dimension::ExpertDp => (inner * self.ep, if self.ep > 1 { self.dp / self.ep } else { 1 }),
            Dimension::Dp => (inner, self.dp),
            Dimension::Pp => (inner * self.dp, self.pp),
            _ => (1, self.world()),
        };
        let first = rank - rank / stride % size * stride;
        (0..size).map(|place| first + place * stride).collect()
    }
}

/// A kernel of one rank.
#[derive(Debug, Clone)]
pub(crate) struct Kernel {
    pub(crate) step: u32,
    pub(crate) start: i64,
    pub(crate) end: i64,
    /// `None` for compute.
    pub(crate) call: Option<Call>,
}

#[derive(Debug, Clone)]
pub(crate) struct Call {
    pub(crate) dimension: Dimension,
    /// As `ranklens` spells it.
    pub(crate) op: &'static str,
    /// A number that no other group has.
    pub(crate) group: usize,
    pub(crate) members: Vec<u32>,
    pub(crate) peer: Option<u32>,
    /// How long it ran before the last member came.
    pub(crate) wait: i64,
}

/// What happened, on one clock.
pub(crate) struct Played {
    pub(crate) plan: Plan,
    pub(crate) kernels: Vec<Vec<Kernel>>,
    now: Vec<i64>,
    groups: BTreeMap<(Dimension, Vec<u32>), usize>,
    step: u32,
}

impl Played {
    pub(crate) fn new(plan: Plan) -> Self {
        let world = plan.world() as usize;
        let mut job =
            Self { plan, kernels: vec![Vec::new(); world], now: vec![0; world], groups: BTreeMap::new(), step: 0 };
        for step in 0..job.plan.steps {
            job.step = step;
            (0..MICROBATCHES).for_each(|_| (0..job.plan.pp).for_each(|stage| job.microbatch(stage)));
            let everyone = 0..job.plan.world();
            job.collective(everyone.clone(), Dimension::Dp, "reduce_scatter");
            job.collective(everyone.clone(), Dimension::ExpertDp, "all_reduce");
            job.collective(everyone.clone(), Dimension::Dp, "all_gather");
            job.collective(everyone, Dimension::Other, "all_reduce");
        }
        job
    }

    /// The calls of one rank in one dimension.
    pub(crate) fn calls(&self, rank: usize, dimension: Dimension) -> impl Iterator<Item = (&Kernel, &Call)> {
        let calls = self.kernels[rank].iter().filter_map(|kernel| Some((kernel, kernel.call.as_ref()?)));
        calls.filter(move |(_, call)| call.dimension == dimension)
    }

    fn microbatch(&mut self, stage: u32) {
        let width = self.plan.world() / self.plan.pp;
        let ranks = stage * width..(stage + 1) * width;
        for rank in ranks.clone().filter(|_| stage > 0) {
            self.meet(Dimension::Pp, &[(rank - width, "send", Some(rank)), (rank, "recv", Some(rank - width))]);
        }
        for _ in 0..LAYERS {
            ranks.clone().for_each(|rank| self.compute(rank));
            self.collective(ranks.clone(), Dimension::Tp, "all_reduce");
            self.collective(ranks.clone(), Dimension::Cp, "all_gather");
            self.collective(ranks.clone(), Dimension::Ep, "all_to_all");
        }
    }

    fn compute(&mut self, rank: u32) {
        self.plan.seed = self.plan.seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        let chance = ((self.plan.seed >> 33) % (self.plan.jitter + 1)) as i64;
        let slow = self.plan.slow.iter().filter(|(slow, _, steps)| *slow == rank && steps.contains(&self.step));
        let start = self.now[rank as usize];
        let end = start + COMPUTE + chance + slow.map(|(_, extra, _)| extra).sum::<i64>();
        self.kernels[rank as usize].push(Kernel { step: self.step, start, end, call: None });
        self.now[rank as usize] = end;
    }

    fn collective(&mut self, ranks: std::ops::Range<u32>, dimension: Dimension, op: &'static str) {
        for rank in ranks {
            let members = self.plan.members(dimension, rank);
            if members[0] == rank && members.len() > 1 {
                self.meet(dimension, &members.into_iter().map(|member| (member, op, None)).collect::<Vec<_>>());
            }
        }
    }

    fn meet(&mut self, dimension: Dimension, parties: &[(u32, &'static str, Option<u32>)]) {
        let members = self.plan.members(dimension, parties[0].0);
        let next = self.groups.len();
        let group = *self.groups.entry((dimension, members.clone())).or_insert(next);
        let last = parties.iter().map(|(rank, ..)| self.now[*rank as usize]).max().unwrap();
        for &(rank, op, peer) in parties {
            let (start, kernels) = (self.now[rank as usize], &mut self.kernels[rank as usize]);
            let call = Call { dimension, op, group, members: members.clone(), peer, wait: last - start };
            kernels.push(Kernel { step: self.step, start, end: last + TRANSIT, call: Some(call) });
            if (dimension, op) == (Dimension::Dp, "all_gather") {
                kernels.push(Kernel { step: self.step, start: last, end: last + HIDDEN, call: None });
            }
            self.now[rank as usize] = last + TRANSIT;
        }
    }
}

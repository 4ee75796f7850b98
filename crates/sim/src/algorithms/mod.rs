//! The registry of algorithms. To add one, write a module with an `ALGORITHM` and list it in [`algorithms`].

mod bidirectional_ring;
mod binomial_tree;
mod direct;
mod double_binary_tree;
mod halving_doubling;
mod hierarchical;
mod intercube_allreduce;
mod nccl_ring;
mod nccl_tree;
mod nvls;
mod power_of_two;
mod recursive_doubling;
mod ring;
mod trees;

use ranklens_model::{Collective, UnknownName};
use serde::Serialize;

pub(crate) use self::trees::pipeline_chunks;
use crate::error::Error;
use crate::nccl::Scheme;
use crate::program::{Problem, Program};

/// Every algorithm. Where two are equally fast, `auto` takes the earlier.
pub fn algorithms() -> &'static [Algorithm] {
    &[
        ring::ALGORITHM,
        bidirectional_ring::ALGORITHM,
        double_binary_tree::ALGORITHM,
        binomial_tree::ALGORITHM,
        recursive_doubling::ALGORITHM,
        halving_doubling::ALGORITHM,
        direct::ALGORITHM,
        hierarchical::ALGORITHM,
        intercube_allreduce::ALGORITHM,
        nccl_ring::ALGORITHM,
        nccl_tree::ALGORITHM,
        nvls::ALGORITHM,
    ]
}

type Built = Result<Box<dyn Program>, Error>;

/// A way to carry out some collectives.
#[derive(Debug, Serialize)]
pub struct Algorithm {
    /// The name in flags and results.
    pub name: &'static str,
    /// How it works, in one line.
    pub summary: &'static str,
    /// What it can do.
    pub collectives: &'static [Collective],
    #[serde(skip)]
    build: fn(&Problem<'_>) -> Built,
}

impl Algorithm {
    /// Makes the programs for one call, or says why this algorithm does not fit it.
    pub(crate) fn program(&self, problem: &Problem<'_>) -> Built {
        if self.collectives.contains(&problem.collective) {
            return (self.build)(problem);
        }
        let able = algorithms().iter().filter(|other| other.collectives.contains(&problem.collective));
        let able: Vec<&str> = able.map(|other| other.name).collect();
        Err(Error::Request(format!("{} cannot do {}; use auto, {}", self.name, problem.collective, able.join(", "))))
    }

    /// The algorithm that carries out one of NCCL's schemes.
    pub(crate) fn of_scheme(scheme: Scheme) -> &'static Self {
        match scheme {
            Scheme::Ring => &nccl_ring::ALGORITHM,
            Scheme::Tree => &nccl_tree::ALGORITHM,
            Scheme::InSwitch => &nvls::ALGORITHM,
            Scheme::PointToPoint => &direct::ALGORITHM,
        }
    }

    pub(crate) fn scheme(&self) -> Option<Scheme> {
        Scheme::ALL.into_iter().find(|scheme| Self::of_scheme(*scheme).name == self.name)
    }
}

/// The algorithm that a user asks for.
#[derive(Debug, Clone, Copy, Default)]
pub enum Choice {
    /// NCCL's choice on a topology that describes NCCL, and the fastest on any other.
    #[default]
    Auto,
    /// This one.
    Named(&'static Algorithm),
}

impl Choice {
    /// The name in flags and results.
    pub fn name(self) -> &'static str {
        match self {
            Self::Auto => "auto",
            Self::Named(algorithm) => algorithm.name,
        }
    }
}

impl std::str::FromStr for Choice {
    type Err = UnknownName;

    fn from_str(name: &str) -> Result<Self, UnknownName> {
        let all = || std::iter::once(Self::Auto).chain(algorithms().iter().map(Self::Named));
        let found = all().find(|choice| choice.name().eq_ignore_ascii_case(&name.replace('-', "_")));
        found.ok_or_else(|| UnknownName::new("known algorithm", name, all().map(Self::name)))
    }
}

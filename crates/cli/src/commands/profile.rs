//! `ranklens profile`.

use std::path::PathBuf;

use anyhow::{Context, bail};
use ranklens_model::{Dimension, ParallelSizes, Rank};
use ranklens_profile::{Settings, mindspeed};
use ranklens_read::ProfileOptions;
use ranklens_render::profile as render;

use crate::console::Console;
use crate::load::{self, Bar, Input};
use crate::outcome::Outcome;

/// Show what makes a job slow, what mending it would gain, and where communication time goes
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ranklens profile traces/
  ranklens profile traces/ --tp 8 --pp 4 --step 12 --csv profile.csv
  ranklens profile after/ --baseline before/
  ranklens profile result/ --method mindspeed --tp 2 --pp 2 --dp 4")]
pub(crate) struct Args {
    #[command(flatten)]
    input: Input,
    /// How to work the figures out
    #[arg(long, value_enum, default_value_t = Method::Exact)]
    method: Method,
    /// Show what changed against this profile
    #[arg(long, value_name = "PATH")]
    baseline: Option<PathBuf>,
    /// Write the figures of every rank and step to this file
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    #[command(flatten)]
    job: JobFlags,
    #[command(flatten)]
    mindspeed: MindSpeedFlags,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Method {
    /// Compare each operation across its ranks
    Exact,
    /// Reproduce the figures that MindSpeed's cost model takes
    Mindspeed,
}

/// What the user can say about a profiled job.
#[derive(clap::Args)]
#[command(next_help_heading = "Profiles")]
pub(crate) struct JobFlags {
    /// The tensor-parallel size, for groups without a known name
    #[arg(long, value_name = "N", value_parser = size())]
    tp: Option<u32>,
    /// The context-parallel size
    #[arg(long, value_name = "N", value_parser = size())]
    cp: Option<u32>,
    /// The expert-parallel size
    #[arg(long, value_name = "N", value_parser = size())]
    ep: Option<u32>,
    /// The pipeline-parallel size
    #[arg(long, value_name = "N", value_parser = size())]
    pp: Option<u32>,
    /// The data-parallel size [default: the ranks that the others leave]
    #[arg(long, value_name = "N", value_parser = size())]
    dp: Option<u32>,
    /// Ranks are ordered TP, CP, PP, DP, and not TP, CP, DP, PP
    #[arg(long)]
    pp_before_dp: bool,
    /// Set the dimension of the groups with this description, name or [ranks]; can be repeated
    #[arg(long = "group", value_name = "NAME=DIMENSION", value_parser = mapping)]
    mapping: Vec<(String, Dimension)>,
    /// Count the kernels whose names contain this as communication; can be repeated
    #[arg(long = "comm-kernel", value_name = "TEXT", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    comm_kernels: Vec<String>,
    /// Look at this step alone
    #[arg(long, value_name = "N")]
    step: Option<u32>,
}

#[derive(clap::Args)]
#[command(next_help_heading = "MindSpeed method")]
struct MindSpeedFlags {
    /// The number of experts in the model
    #[arg(long, value_name = "N")]
    num_experts: Option<u32>,
    /// The expert groups span the tensor-parallel ranks too
    #[arg(long)]
    tp_extends_ep: bool,
    /// The share of an operation that may be other than transit before it counts as stalled [default: WAIT_TIME_RATIO, or 0.2]
    #[arg(long, value_name = "R", value_parser = ratio)]
    wait_time_ratio: Option<f64>,
}

fn size() -> impl clap::builder::TypedValueParser<Value = u32> {
    clap::value_parser!(u32).range(1..=i64::from(Rank::LIMIT))
}

fn mapping(text: &str) -> anyhow::Result<(String, Dimension)> {
    let (name, dimension) = text.rsplit_once('=').context("write it like mesh_dim_0=dp")?;
    Ok((name.to_owned(), dimension.parse()?))
}

fn ratio(text: &str) -> anyhow::Result<f64> {
    text.trim().parse().ok().filter(|ratio| (0.0..=1.0).contains(ratio)).context("it must be a number from 0 to 1")
}

impl JobFlags {
    pub(crate) fn options(&self) -> ProfileOptions {
        ProfileOptions { comm_kernels: self.comm_kernels.clone(), keep_tables: false }
    }

    pub(crate) fn settings(&self) -> Settings {
        let Self { tp, cp, ep, pp, dp, pp_before_dp, step, .. } = *self;
        Settings { sizes: ParallelSizes { tp, cp, ep, pp, dp }, pp_before_dp, mapping: self.mapping.clone(), step }
    }
}

impl Args {
    pub(crate) fn run(self, console: &Console) -> anyhow::Result<Outcome> {
        load::keep_inputs(&[&self.input.paths, self.baseline.as_slice()].concat(), &self.csv)?;
        match self.method {
            Method::Exact => self.exact(console)?,
            Method::Mindspeed => self.mindspeed(console)?,
        }
        Ok(Outcome::Fine)
    }

    fn exact(&self, console: &Console) -> anyhow::Result<()> {
        let MindSpeedFlags { num_experts, tp_extends_ep, wait_time_ratio } = self.mindspeed;
        if num_experts.is_some() || tp_extends_ep || wait_time_ratio.is_some() {
            console.warn("--num-experts, --tp-extends-ep and --wait-time-ratio matter only with --method mindspeed");
        }
        let (input, options, settings) = (self.input.settings(), self.job.options(), self.job.settings());
        let profile = ranklens_api::profile(&input, &options, &settings, self.baseline.as_deref(), &Bar::new(console))?;
        if let Some(path) = &self.csv {
            render::write_csv(&profile, path)?;
        }
        console.result(&profile, || render::text(&profile, console.verbose))
    }

    fn mindspeed(&self, console: &Console) -> anyhow::Result<()> {
        if self.baseline.is_some() || !self.job.mapping.is_empty() {
            bail!("--baseline and --group belong to the exact method; leave them out, or --method");
        }
        let from_environment =
            std::env::var("WAIT_TIME_RATIO").ok().filter(|_| self.mindspeed.wait_time_ratio.is_none());
        let from_environment =
            from_environment.map(|text| ratio(&text).with_context(|| format!("WAIT_TIME_RATIO is {text:?}")));
        let settings = mindspeed::Settings {
            sizes: self.job.settings().sizes,
            has_experts: self.mindspeed.num_experts.is_some_and(|experts| experts > 0),
            tp_extends_ep: self.mindspeed.tp_extends_ep,
            wait_time_ratio: self.mindspeed.wait_time_ratio.or(from_environment.transpose()?).unwrap_or(0.2),
            step: self.job.step,
        };
        let result = ranklens_api::profile_as_mindspeed(&self.input.settings(), settings, &Bar::new(console))?;
        if let Some(path) = &self.csv {
            render::mindspeed::write_csv(&result, path)?;
        }
        console.result(&result, || render::mindspeed::text(&result, console.verbose))
    }
}

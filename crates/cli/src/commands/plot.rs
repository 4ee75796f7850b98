//! `ranklens plot`: a diagram of topologies, or the chart of earlier results.

use std::path::PathBuf;

use anyhow::{Context, bail};
use ranklens_plot::{Annotations, Results};
use ranklens_read::table::Table;
use ranklens_render::file;
use ranklens_render::text::paragraph;
use ranklens_sim::Topology;
use serde::Serialize;

use super::pictures::{AnnotationFlags, charts, diagram, save, save_all};
use crate::console::Console;
use crate::load;
use crate::outcome::Outcome;

/// Draw topologies, or redraw the results of a sweep
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ranklens plot six-chips-ring six-chips-torus -o topologies.svg
  ranklens plot study/summary.csv --mark 96KiB --reference 10600ns -o overview.png")]
pub(crate) struct Args {
    /// Topology files or presets, or else the summary.csv files of `simulate --out`
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// A picture ending in .png or .svg, or a folder for all pictures [default: the first file's folder]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// Override a value of the topologies, such as levels.sip.count=9
    #[arg(long, value_name = "PATH=VALUE")]
    set: Vec<String>,
    #[command(flatten)]
    annotations: AnnotationFlags,
}

#[derive(Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub(super) struct Drawn<'a> {
    files: &'a [std::borrow::Cow<'a, str>],
}

impl Args {
    pub(crate) fn run(self, console: &Console) -> anyhow::Result<Outcome> {
        load::keep_inputs(&self.files, &self.output)?;
        let AnnotationFlags { mark, reference } = self.annotations;
        let (mut results, mut topologies) = (Results::default(), Vec::new());
        for path in &self.files {
            let with = |columns: &[&str; 3]| Table::load(path, columns).transpose();
            let is_yaml = path.extension().is_some_and(|extension| extension == "yaml" || extension == "yml");
            let table =
                if path.is_file() && !is_yaml { Results::NEEDED.iter().find_map(with).transpose() } else { Ok(None) };
            match table.with_context(|| format!("cannot read {}", path.display()))? {
                Some(table) => results.add(&table.header, &table.rows).with_context(|| path.display().to_string())?,
                None if path.is_file() && path.extension().is_some_and(|extension| extension == "csv") => {
                    bail!(
                        "{} lacks the columns {}; give the summary.csv of `simulate --out`",
                        path.display(),
                        Results::NEEDED.map(|columns| columns.join(", ")).join(", or else ")
                    )
                }
                None => topologies.push(Topology::load(path, &self.set)?),
            }
        }
        let pictures = match topologies.len() {
            0 if !self.set.is_empty() => {
                bail!("--set changes topologies, not results; leave it out, or simulate again")
            }
            0 => charts(&results, Annotations { mark, reference })?,
            count if count < self.files.len() => bail!("a picture shows topologies or results; plot them separately"),
            _ if mark.is_some() || reference.is_some() => {
                bail!("--mark and --reference annotate results; leave them out")
            }
            _ => vec![diagram(&topologies)],
        };
        let output = self.output.unwrap_or_else(|| self.files[0].with_file_name(""));
        let written = if !file::is_standard_output(&output) && (output.is_dir() || output.extension().is_none()) {
            save_all(&pictures, &output)?
        } else {
            save(&pictures[0].1, &output)?;
            vec![output]
        };
        let names: Vec<_> = written.iter().map(|path| path.to_string_lossy()).collect();
        console.result(&Drawn { files: &names }, || paragraph("", &format!("Wrote {}", names.join(", "))))?;
        Ok(Outcome::Fine)
    }
}

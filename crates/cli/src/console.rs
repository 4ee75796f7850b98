//! Standard output and standard error: results, warnings and progress.

use std::io::{self, BufWriter, Write};

use anyhow::Context;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use ranklens_render::text::printable;
use serde::Serialize;

/// The flags that every command shares, and the output that they govern.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Output")]
pub(crate) struct Console {
    /// Print one JSON object instead of text
    #[arg(long, global = true)]
    pub(crate) json: bool,
    /// Show everything, instead of one screen
    #[arg(long, short, global = true)]
    pub(crate) verbose: bool,
}

#[derive(Serialize)]
struct Versioned<'a, T> {
    schema: u32,
    #[serde(flatten)]
    result: &'a T,
}

impl Console {
    /// Prints a command's result: as JSON, or as the text that `text` makes.
    pub(crate) fn result<T: Serialize>(&self, result: &T, text: impl FnOnce() -> String) -> anyhow::Result<()> {
        if !self.json {
            return self.print(&text());
        }
        to_stdout(|out| {
            serde_json::to_writer(&mut *out, &Versioned { schema: 1, result })?;
            writeln!(out)
        })
    }

    /// Prints text that is already safe for a terminal.
    pub(crate) fn print(&self, text: &str) -> anyhow::Result<()> {
        to_stdout(|out| out.write_all(text.as_bytes()))
    }

    /// Prints a warning on standard error.
    pub(crate) fn warn(&self, message: &str) {
        // There is nowhere left to report a failure of standard error.
        let _ = writeln!(io::stderr(), "warning: {}", printable(message));
    }

    /// A progress bar on standard error, drawn only on a terminal and cleared when dropped.
    /// `counter` is an indicatif template for the figures, such as `{pos}/{len}`.
    pub(crate) fn progress(&self, label: &str, counter: &str, length: u64) -> ProgressBar {
        let style = ProgressStyle::with_template(&format!("{label} {{wide_bar}} {counter}"));
        let style = style.unwrap_or_else(|_| ProgressStyle::default_bar());
        ProgressBar::new(length).with_style(style).with_finish(ProgressFinish::AndClear)
    }
}

/// A reader that has seen enough, such as `head`, is no failure and does not change the exit status.
fn to_stdout(fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let mut out = BufWriter::new(io::stdout().lock());
    match fill(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other.context("cannot write to standard output"),
    }
}

/// Prints the error that ends the program. It may quote a file, so each line is made safe.
pub(crate) fn complain(out: &mut impl Write, error: &anyhow::Error) {
    let lines: Vec<String> = format!("error: {error:#}").lines().map(printable).collect();
    let _ = writeln!(out, "{}", lines.join("\n"));
}

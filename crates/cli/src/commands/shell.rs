//! `ranklens completions` and `ranklens man`, both made from the same definitions as `--help`.

use clap::CommandFactory;
use clap_mangen::Man;

use crate::console::Console;
use crate::{Cli, Outcome};

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ranklens completions bash > ~/.local/share/bash-completion/completions/ranklens
  ranklens completions zsh > ~/.zfunc/_ranklens")]
pub(crate) struct Completions {
    /// The shell
    shell: clap_complete::Shell,
}

impl Completions {
    pub(crate) fn run(self, console: &Console) -> anyhow::Result<Outcome> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "ranklens", &mut script);
        console.print(&String::from_utf8_lossy(&script))?;
        Ok(Outcome::Fine)
    }
}

/// Print the manual page, with every command in it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  ranklens man | man -l -
  ranklens man > ~/.local/share/man/man1/ranklens.1")]
pub(crate) struct Manual {}

impl Manual {
    pub(crate) fn run(self, console: &Console) -> anyhow::Result<Outcome> {
        let (mut program, mut page) = (Cli::command().disable_help_subcommand(true), Vec::new());
        program.build();
        let top = Man::new(program.clone());
        top.render_title(&mut page)?;
        top.render_name_section(&mut page)?;
        top.render_synopsis_section(&mut page)?;
        top.render_options_section(&mut page)?;
        top.render_extra_section(&mut page)?;
        let mut page = String::from_utf8_lossy(&page).replace(".SH EXTRA", ".SH EXAMPLES");
        for command in program.get_subcommands().filter(|command| !command.is_hide_set()) {
            let (own, mut parts) =
                (Man::new(command.clone().bin_name(format!("ranklens {}", command.get_name()))), Vec::new());
            own.render_description_section(&mut parts)?;
            own.render_synopsis_section(&mut parts)?;
            own.render_options_section(&mut parts)?;
            own.render_extra_section(&mut parts)?;
            // The sections of a command's own page become the paragraphs of one section.
            let parts = String::from_utf8_lossy(&parts);
            let lines = parts.lines().map(|line| match line {
                ".SH EXTRA" => ".PP\n.nf\n".to_owned(),
                _ if line.starts_with(".SH ") => ".PP\n".to_owned(),
                _ => format!("{line}\n"),
            });
            page +=
                &format!(".SH \"RANKLENS {}\"\n{}.fi\n", command.get_name().to_uppercase(), lines.collect::<String>());
        }
        console.print(&page)?;
        Ok(Outcome::Fine)
    }
}

//! The result of the MindSpeed method, under MindSpeed's own field names.

use std::path::Path;

use ranklens_model::units::counted;
use ranklens_profile::mindspeed::{MindSpeed, RankFigures, Row};

use super::{Table, notes};
use crate::csv::{self, optional};
use crate::file::WriteError;
use crate::text::paragraph;

/// How many ranks fit on one screen.
const RANKS_SHOWN: usize = 2;

/// The text for a terminal.
pub fn text(result: &MindSpeed, verbose: bool) -> String {
    let mut out = paragraph(
        "",
        "These are MindSpeed's figures, for its cost model. It guesses each group's dimension from the order of first use, \
         and its wait and overlap can be far off: leave out --method for exact ones.",
    );
    let shown = if verbose { result.ranks.len() } else { result.ranks.len().min(RANKS_SHOWN) };
    for own in &result.ranks[..shown] {
        let step = own.step.map(|step| format!(", step {step}")).unwrap_or_default();
        out += &table(own).text(&format!("Rank {}{step}", own.rank));
    }
    if shown < result.ranks.len() {
        out += &format!(
            "\nAnd {}, which --verbose, --json and --csv show.\n",
            counted(result.ranks.len() - shown, "more rank")
        );
    }
    out + &notes(&result.notes, verbose)
}

fn table(own: &RankFigures) -> Table {
    let mut rows = Vec::new();
    for row in own
        .dimensions
        .rows()
        .into_iter()
        .filter(|row| row.operations > 0 || row.own.iter().any(|(_, value)| *value != 0.0))
    {
        let mut common = vec![row.dimension.to_string(), row.operations.to_string()];
        common.extend(row.common.map(|value| format!("{value:.3}")));
        for (name, value) in row.own {
            let start = std::mem::replace(&mut common, vec![String::new(); 6]);
            rows.push([start, vec![name.to_owned(), format!("{value:.3}")]].concat());
        }
    }
    Table::new(&[&["dimension", "operations"], &Row::COMMON[..], &["also", "ms"]].concat(), rows)
}

/// Writes one row for each rank, dimension and field.
pub fn write_csv(result: &MindSpeed, path: &Path) -> Result<(), WriteError> {
    let rows = result.ranks.iter().flat_map(|own| {
        own.dimensions.rows().into_iter().flat_map(move |row| {
            let fields = Row::COMMON.into_iter().zip(row.common).chain(row.own);
            fields.map(move |(name, value)| {
                [
                    own.rank.to_string(),
                    optional(own.step),
                    row.dimension.to_string(),
                    name.to_owned(),
                    value.to_string(),
                ]
            })
        })
    });
    csv::write(path, &["rank", "step", "dimension", "field", "value"], rows)
}

//! `diagnose`: the cause of a failed or hung job.

use ranklens_read::Meter;
use ranklens_render::diagnosis::{self, Diagnosis};

use crate::error::{Error, Wanted};
use crate::input::{Attempts, Input};

/// Diagnoses the chosen attempt, else the last that failed, else the last of all.
pub fn diagnose(input: &Input, meter: &dyn Meter) -> Result<Diagnosis, Error> {
    of_input(input, meter, false)
}

/// As [`diagnose`], with every hypothesis and why it was kept or dropped.
pub fn explain(input: &Input, meter: &dyn Meter) -> Result<Diagnosis, Error> {
    of_input(input, meter, true)
}

/// As [`diagnose`], for one file that is held in memory.
pub fn diagnose_bytes(name: &str, bytes: &[u8]) -> Result<Diagnosis, Error> {
    let input = Input::new([name]);
    let attempts = input.link(ranklens_read::read_bytes([(name, bytes)]), Wanted::Evidence)?;
    of_attempts(&attempts, false).ok_or_else(|| input.nothing_found(Wanted::Evidence, Vec::new()))
}

fn of_input(input: &Input, meter: &dyn Meter, explains: bool) -> Result<Diagnosis, Error> {
    let attempts = input.load_without_profiles(meter)?;
    let diagnosis = of_attempts(&attempts, explains);
    // Freeing a job of 100,000 ranks takes a tenth of the time, and nobody need wait for it.
    rayon::spawn(move || drop(attempts));
    diagnosis.ok_or_else(|| input.nothing_found(Wanted::Evidence, Vec::new()))
}

pub(crate) fn of_attempts(attempts: &Attempts, explains: bool) -> Option<Diagnosis> {
    let verdict = ranklens_diagnose::diagnose(attempts.iter(), attempts.total())?;
    Some(Diagnosis { hypotheses: explains.then(|| diagnosis::explain(&verdict)), ..diagnosis::describe(&verdict) })
}

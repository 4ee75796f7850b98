//! Causes that error messages state, or that show when hosts are compared.

pub(crate) mod deaths;
pub(crate) mod hosts;
pub(crate) mod library;

use std::collections::BTreeSet;
use std::sync::Arc;

use ranklens_model::{Job, Symptom};

use crate::verdict::{Who, name};

/// The distinct processes that some messages are from.
fn speakers(symptoms: &[&Symptom]) -> Vec<Who> {
    symptoms
        .iter()
        .filter_map(|symptom| symptom.process)
        .map(Who::Process)
        .collect::<BTreeSet<_>>()
        .into_iter()
        .collect()
}

fn host_of(job: &Job, symptom: &Symptom) -> Option<Arc<str>> {
    symptom.process.and_then(|process| job.processes[process].host.clone()).or(symptom.speaker.host.clone())
}

fn processes_on(job: &Job, hosts: &BTreeSet<Arc<str>>) -> Vec<Who> {
    (0..job.processes.len())
        .filter(|index| job.processes[*index].host.as_ref().is_some_and(|host| hosts.contains(host)))
        .map(Who::Process)
        .collect()
}

/// `node01`, `node01 and node02`, or `12 hosts`.
fn name_hosts(hosts: &BTreeSet<Arc<str>>) -> String {
    match hosts.iter().map(|host| &**host).collect::<Vec<_>>()[..] {
        [only] => only.to_owned(),
        [first, second] => format!("{first} and {second}"),
        _ => format!("{} hosts", hosts.len()),
    }
}

/// ` on node01`, or ` on ranks 1,2`, as far as it is known where some messages are from.
fn whereabouts(job: &Job, symptoms: &[&Symptom]) -> String {
    let hosts: BTreeSet<Arc<str>> = symptoms.iter().filter_map(|symptom| host_of(job, symptom)).collect();
    match speakers(symptoms) {
        _ if !hosts.is_empty() => format!(" on {}", name_hosts(&hosts)),
        all if all.is_empty() => String::new(),
        all => format!(" on {}", name(job, &all)),
    }
}

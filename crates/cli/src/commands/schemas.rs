//! The JSON Schemas in `docs/schemas` are those of the types that the commands print.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::{env, fs};

use ranklens_capture::EventLine;
use ranklens_render::diagnosis::Diagnosis;
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;

use super::{bench, bench_pairs, plot, report, simulate};
use crate::console::Versioned;

/// The name and the text of the file for a command that prints a `T`.
fn schema<T: JsonSchema + 'static>(command: &str) -> (String, String) {
    let words: Vec<&str> = command.split(' ').map(|word| word.trim_start_matches('-')).collect();
    (words.join("-") + ".json", text::<Versioned<'static, T>>(format!("ranklens {command} --json")))
}

fn text<T: JsonSchema>(title: String) -> String {
    let generator = SchemaSettings::draft2020_12().for_serialize().into_generator();
    let mut schema = generator.into_root_schema_for::<T>();
    schema.insert("title".to_owned(), title.into());
    serde_json::to_string_pretty(&schema).unwrap() + "\n"
}

#[test]
fn the_schemas_are_current() {
    let wanted = BTreeMap::from([
        schema::<Diagnosis>("diagnose"),
        (
            "events.json".to_owned(),
            text::<EventLine<'_, Versioned<'_, Diagnosis>>>("A line of events.jsonl".to_owned()),
        ),
        schema::<ranklens_align::summary::Summary>("summary"),
        schema::<ranklens_diagnose::startup::Startup>("startup"),
        schema::<ranklens_profile::Profile>("profile"),
        schema::<ranklens_profile::mindspeed::MindSpeed>("profile --method mindspeed"),
        schema::<report::Written>("report"),
        schema::<ranklens_health::Health>("health"),
        schema::<ranklens_probe::Probe>("probe"),
        schema::<ranklens_replay::Report>("replay"),
        schema::<bench::Report<'_>>("bench"),
        schema::<bench_pairs::Report>("bench --pairs"),
        schema::<ranklens_sim::Simulation>("simulate"),
        schema::<simulate::Catalogue>("simulate --list"),
        schema::<ranklens_sim::calibrate::Calibration>("calibrate"),
        schema::<ranklens_sim::predict::Prediction>("predict"),
        schema::<plot::Drawn<'_>>("plot"),
    ]);
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/schemas");
    if env::var_os("UPDATE_SCHEMAS").is_some() {
        wanted.iter().for_each(|(name, text)| fs::write(folder.join(name), text).unwrap());
    }
    let stored = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let is_stale = |name: &String| wanted.get(name) != fs::read_to_string(folder.join(name)).ok().as_ref();
    let stale: BTreeSet<String> = stored.chain(wanted.keys().cloned()).filter(is_stale).collect();
    assert!(stale.is_empty(), "{stale:?} in docs/schemas are out of date; run this test with UPDATE_SCHEMAS=1");
}

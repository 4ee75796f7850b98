//! The JSON of nccl-tests (`-J`), of rccl-tests and of `ranklens bench --json`. A file may hold several objects.

use std::sync::Arc;

use ranklens_model::{Collective, DataType, MeasuredRun, Measurements, Rank};
use serde_json::Value;

use super::rccl::Records;
use super::row::Row;
use super::sheet::{Device, Sheet};

pub(super) fn read(file: &Arc<str>, text: &str, found: &mut Measurements) {
    let mut records = Records::default();
    let is_record = |value: &Value| value.get("inPlace").is_some();
    for value in serde_json::Deserializer::from_str(text).into_iter::<Value>() {
        match value {
            Ok(record) if is_record(&record) => records.add(&record),
            Ok(Value::Array(list)) if list.iter().any(is_record) => list.iter().for_each(|record| records.add(record)),
            Ok(report) if report["results"][0]["ideal_us"].is_number() => {}
            Ok(report) if report["results"][0]["time_us"].is_number() => found.runs.extend(read_bench(file, &report)),
            Ok(report) => read_nccl_tests(file, &report).finish(found),
            Err(error) => {
                found.notes.push(format!("{file}: its JSON is damaged ({error}); give the text output instead."));
                break;
            }
        }
    }
    records.finish(file, found);
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn count(value: &Value) -> Option<u32> {
    value.as_u64().filter(|count| *count <= Rank::LIMIT.into()).map(|count| count as u32)
}

fn read_bench(file: &Arc<str>, report: &Value) -> Option<MeasuredRun> {
    let time = |row: &Value| Some((row["bytes"].as_u64()?, row["time_us"].as_f64()?));
    let times = items(&report["results"]).iter().filter_map(time);
    let run = MeasuredRun::new(file.clone(), None);
    let run = MeasuredRun {
        collectives: report["collective"]
            .as_str()
            .and_then(Collective::from_name)
            .map_or(run.collectives, |one| vec![one]),
        ranks: count(&report["ranks"]),
        nodes: count(&report["nodes"]),
        conditions: report["library"].as_str().map(str::to_owned).into_iter().collect(),
        times: times.filter(|(bytes, time)| super::is_plausible(*bytes, *time)).collect(),
        ..run
    };
    (!run.times.is_empty()).then_some(run)
}

fn read_nccl_tests(file: &Arc<str>, report: &Value) -> Sheet {
    let (mut sheet, config) = (Sheet::new(file.clone()), &report["config"]);
    report["args"][0].as_str().into_iter().for_each(|path| sheet.start_program(path));
    report["nccl_version"].as_u64().into_iter().for_each(|code| sheet.note_version_code(code));
    if config["graph"].as_u64().is_some_and(|launches| launches > 0) {
        sheet.note_condition("CUDA graphs");
    }
    let device = |entry: &Value| {
        let name = entry["device_info"].as_str().unwrap_or_default().to_owned();
        let host = entry["hostname"].as_str()?.to_owned();
        Some(Device { rank: count(&entry["rank"])?, group: count(&entry["group"]).unwrap_or(0), host, name })
    };
    let listed: Vec<Device> =
        items(config.get("devices").unwrap_or(&report["devices"])).iter().filter_map(device).collect();
    // Only the first rank of each process is listed.
    let each =
        count(&config["nthreads"]).unwrap_or(1).saturating_mul(count(&config["ngpus"]).unwrap_or(1)).clamp(1, 1024);
    let each = if listed.iter().all(|device| device.rank.is_multiple_of(each)) { each } else { 1 };
    for first in listed.iter().take((Rank::LIMIT / each) as usize) {
        sheet.devices.extend((0..each).map(|offset| Device { rank: first.rank + offset, ..first.clone() }));
    }
    for result in items(&report["results"]) {
        sheet.has_host_times |= result["out_of_place"]["cpu_time"].is_number();
        match read_row(result) {
            Some(row) => sheet.rows.push(row),
            None => sheet.damaged_rows += 1,
        }
    }
    sheet
}

fn read_row(result: &Value) -> Option<Row> {
    let (first, second) = (&result["out_of_place"], &result["in_place"]);
    let half = if first.is_object() { first } else { second };
    let root = result["root"].as_i64().or_else(|| result["root"].as_str()?.trim().parse().ok());
    Some(Row {
        bytes: result["size"].as_u64()?,
        count: result["count"].as_u64()?,
        data_type: DataType::from_name(result["type"].as_str()?)?,
        reduces: result["redop"].as_str().is_some_and(|name| name != "none"),
        root,
        time: half.get("time").or(half.get("cpu_time"))?.as_f64()?,
        is_time_coarse: false,
        algbw: half["alg_bw"].as_f64()?,
        busbw: half["bus_bw"].as_f64()?,
        checked: [first["nwrong"].is_number(), second["nwrong"].is_number()],
    })
}

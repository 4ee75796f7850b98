//! analysis.db: the tables of communication.json and step_trace_time.csv again, in SQLite.

use std::io::{self, Read};

use rusqlite::{Connection, MAIN_DB, Row};
use rustc_hash::FxHashMap;

use super::communication::{Operations, Place};
use super::totals::{self, Totals};
use crate::micros;

/// The largest database that is read. Real ones have a few megabytes.
const LARGEST: u64 = 1 << 30;

#[derive(Debug, thiserror::Error)]
pub(super) enum DatabaseError {
    #[error("it is larger than 1 GiB")]
    TooLarge,
    #[error(transparent)]
    Unreadable(#[from] io::Error),
    #[error(transparent)]
    Sqlite(#[from] rusqlite::Error),
}

/// Reads a copy in memory, since the file may lie in an archive and must not get a journal beside it.
/// At Level0 there are no operations.
pub(super) fn read(input: impl Read) -> Result<(Option<Operations>, Totals), DatabaseError> {
    let mut bytes = Vec::new();
    if input.take(LARGEST).read_to_end(&mut bytes)? as u64 == LARGEST {
        return Err(DatabaseError::TooLarge);
    }
    // A database in memory cannot be in write-ahead mode, which these two bytes of the header would ask for.
    bytes.iter_mut().skip(18).take(2).for_each(|version| *version = 1);
    let mut database = Connection::open_in_memory()?;
    database.deserialize_read_exact(MAIN_DB, &bytes[..], bytes.len(), true)?;
    let operations = has_table(&database, "CommAnalyzerTime")?.then(|| operations(&database)).transpose()?;
    let totals = has_table(&database, "StepTraceTime")?.then(|| step_totals(&database)).transpose()?;
    Ok((operations, totals.unwrap_or_default()))
}

/// A view of that name does not count, as it could compute without end.
fn has_table(database: &Connection, name: &str) -> rusqlite::Result<bool> {
    database.prepare("SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?")?.exists([name])
}

/// The name as communication.json has it, and the step.
const KEY: &str = "hccl_op_name || '@' || ifnull(group_name, ''), CAST(ifnull(step, '') AS TEXT)";

fn key(row: &Row<'_>) -> rusqlite::Result<(String, String)> {
    Ok((row.get(0)?, row.get(1)?))
}

fn operations(database: &Connection) -> rusqlite::Result<Operations> {
    let megabytes = link_megabytes(database)?;
    let mut operations = Operations::default();
    let mut query = database.prepare(&format!(
        "SELECT {KEY}, type = 'p2p', start_timestamp, elapse_time, transit_time FROM CommAnalyzerTime"
    ))?;
    let mut rows = query.query([])?;
    while let Some(row) = rows.next()? {
        let Ok(key) = key(row) else {
            operations.damaged += 1;
            continue;
        };
        let place = Place { step: super::step_number(&key.1), point_to_point: row.get(2).unwrap_or(false) };
        let moved = megabytes.get(&key).copied().unwrap_or_default();
        operations.add(&place, key.0, [3, 4, 5].map(|column| row.get(column).ok()), moved);
    }
    Ok(operations)
}

fn link_megabytes(database: &Connection) -> rusqlite::Result<FxHashMap<(String, String), f64>> {
    let mut megabytes = FxHashMap::default();
    if has_table(database, "CommAnalyzerBandwidth")? {
        // There is a row for each packet size, and each repeats the size of the whole operation.
        let mut query = database.prepare(&format!(
            "SELECT {KEY}, max(transit_size) FROM CommAnalyzerBandwidth \
             WHERE transport_type IN ('SDMA', 'RDMA') GROUP BY 1, 2, transport_type"
        ))?;
        let mut rows = query.query([])?;
        while let Some(row) = rows.next()? {
            if let (Ok(key), Ok(size)) = (key(row), row.get::<_, f64>(2)) {
                *megabytes.entry(key).or_default() += size;
            }
        }
    }
    Ok(megabytes)
}

fn step_totals(database: &Connection) -> rusqlite::Result<Totals> {
    let mut query = database.prepare(
        "SELECT CAST(ifnull(step, '') AS TEXT), computing, communication, overlapped, free FROM StepTraceTime",
    )?;
    let rows = query.query_map([], |row| {
        let step = super::step_number(&row.get::<_, String>(0)?);
        let sums = [1, 2, 3, 4].map(|column| row.get(column).ok().and_then(micros::from_double));
        Ok(totals::checked(sums).map(|sums| (step, sums)))
    })?;
    rows.filter_map(Result::transpose).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_operation_s_bytes_count_once_however_many_packet_sizes_it_has() {
        let mut database = Connection::open_in_memory().unwrap();
        let tables = "
            CREATE TABLE CommAnalyzerTime (hccl_op_name, group_name, start_timestamp, elapse_time, transit_time, step, type);
            INSERT INTO CommAnalyzerTime VALUES ('hcom_send__210_0_1', '17210', 1000.5, 2, 0, 'step50', 'p2p'),
                ('Total Op Info', '17210', 0, 2, 0, 'step50', 'p2p'), (NULL, '17210', 0, 2, 0, 'step50', 'p2p');
            CREATE TABLE CommAnalyzerBandwidth (hccl_op_name, group_name, step, transport_type, transit_size);
            INSERT INTO CommAnalyzerBandwidth SELECT 'hcom_send__210_0_1', '17210', 'step50', column1, column2
                FROM (VALUES ('HCCS', 8), ('SDMA', 8), ('RDMA', 3), ('RDMA', 3));
            CREATE TABLE StepTraceTime (step, computing, communication, overlapped, free);
            INSERT INTO StepTraceTime VALUES ('50', 8903.431, 2000, 500, 7);";
        database.execute_batch(tables).unwrap();
        let bytes = database.serialize(MAIN_DB).unwrap().to_vec();
        let (operations, totals) = read(&bytes[..]).unwrap();
        let Operations { list, damaged, .. } = operations.unwrap();
        let found: Vec<_> =
            list.iter().map(|found| (&*found.name, found.step, found.point_to_point, found.link_megabytes)).collect();
        assert_eq!((found, damaged), (vec![("hcom_send__210_0_1@17210", Some(50), true, 11.0)], 1));
        assert_eq!((totals[0].0, totals[0].1.compute), (Some(50), 8_903_431));
        assert!(read(&bytes[..bytes.len() / 2]).is_err());
    }
}

//! Shows which verdicts a change moves. `UPDATE_VERDICTS=1` accepts them.

use std::collections::HashSet;

use super::{CASES, folder, gist, wronged};

#[test]
fn no_verdict_has_moved() {
    let entry = |case: &super::Case| {
        let diagnosis = &case.diagnosis;
        let summary = diagnosis.as_ref().map_or("", |diagnosis| &diagnosis.summary);
        format!("{}\n  {}\n  {summary}", case.name, gist(diagnosis.as_ref())).trim_end().to_owned()
    };
    let (now, path) = (Vec::from_iter(CASES.iter().map(entry)), folder().join("verdicts.txt"));
    if std::env::var_os("UPDATE_VERDICTS").is_some() {
        std::fs::write(&path, now.join("\n\n") + "\n").unwrap();
    }
    let stored = std::fs::read_to_string(&path).unwrap();
    let stored: HashSet<&str> = stored.trim_end().split("\n\n").collect();
    let change = |entry: &String| {
        let old = stored.iter().find(|old| old.lines().next() == entry.lines().next());
        format!("was {}\nnow {entry}", old.unwrap_or(&"not in the snapshot"))
    };
    let moved: Vec<String> = now.iter().filter(|entry| !stored.contains(entry.as_str())).map(change).collect();
    assert!(moved.is_empty(), "{} verdicts moved:\n\n{}", moved.len(), moved.join("\n\n"));
    assert_eq!(stored.len(), now.len());
}

#[test]
fn no_innocent_rank_is_named_firmly() {
    for case in CASES.iter() {
        assert_eq!(wronged(case, case.diagnosis.as_ref()), [], "{}", case.name);
    }
}

#[test]
fn every_kind_is_expected_here_or_in_a_test_of_verdicts() {
    let tests = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/verdicts")).unwrap();
    let paths = tests.map(|entry| entry.unwrap().path());
    let verdicts = CASES.iter().map(|case| gist(case.diagnosis.as_ref()));
    let text: String = paths.map(|path| std::fs::read_to_string(path).unwrap()).chain(verdicts).collect();
    let names = ranklens_diagnose::Kind::ALL.iter().map(|kind| kind.name());
    let is_expected = |name: &&str| [format!("{name} ["), format!("\"{name}\"")].iter().any(|form| text.contains(form));
    assert_eq!(Vec::from_iter(names.filter(|name| !is_expected(name))), [""; 0]);
}

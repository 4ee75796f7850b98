//! `diagnose`, `summary` and `startup`, from outside.

use std::io::Write;

use crate::folder::{Folder, example};

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

fn tar(name: &str, bytes: &[u8]) -> Vec<u8> {
    let (mut builder, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_gnu());
    header.set_size(bytes.len() as u64);
    builder.append_data(&mut header, name, bytes).unwrap();
    builder.into_inner().unwrap()
}

fn zip(name: &str, bytes: &[u8]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    writer.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
    writer.write_all(bytes).unwrap();
    writer.finish().unwrap().into_inner()
}

#[test]
fn every_wrapping_gives_the_same_verdict() {
    let log = example("wrong-size.log");
    let bytes = log.as_bytes();
    let utf16 = |mark: &str| format!("{mark}{log}").encode_utf16().flat_map(u16::to_be_bytes).collect();
    let forms: [Vec<u8>; 8] = [
        log.replace('\n', "\r\n").into(),
        utf16("\u{feff}"),
        utf16(""),
        gzip(bytes),
        zstd::encode_all(bytes, 1).unwrap(),
        tar("logs/job.log", bytes),
        zip("job.log.gz", &gzip(bytes)),
        gzip(&tar("inner.zip", &zip("job.log", bytes))),
    ];
    for form in forms {
        let folder = Folder::with(&[]);
        folder.write("job", &form);
        assert_eq!(folder.run("diagnose . --print hosts", 1)[0], "node01\n");
        folder.command("diagnose - --print ranks").write_stdin(form).assert().code(1).stdout("4\n");
    }
}

#[test]
fn a_cut_archive_and_endless_nesting_are_named() {
    let (folder, whole) = (Folder::with(&[]), gzip(example("wrong-size.log").as_bytes()));
    folder.write("cut.gz", &whole[..whole.len() * 2 / 3]);
    assert!(folder.run("diagnose cut.gz", 3)[0].contains("cut.gz: cannot be read beyond line"));
    folder.write("deep.gz", &(0..9).fold(whole, |inner, _| gzip(&inner)));
    folder.refuses("diagnose deep.gz", "deep.gz: passed over, as it is packed more than 6 deep");
}

#[test]
fn nothing_usable_says_what_to_set() {
    let folder = Folder::with(&[("train.py", "raise RuntimeError('CUDA error: quoted')"), ("notes.txt", "fine")]);
    folder.refuses("diagnose .", "NCCL_DEBUG=INFO");
    folder.refuses("diagnose nowhere", "cannot read nowhere");
    folder.refuses("diagnose @/hung-job --attempt 2", "the input holds 1");
    folder.refuses("startup @/wrong-size.log", "Init timings");
}

#[test]
fn a_pickle_that_expands_without_end_is_refused() {
    // One entry with a stack of 20,000 frames, referred to 20,000 times.
    let text = |word: &str| [&[0x8c, word.len() as u8], word.as_bytes()].concat();
    let entry = [b"}q\x01(".as_slice(), &text("frames"), b"](}q\x02", &b"h\x02".repeat(20_000), b"eu"].concat();
    let dump = [
        b"\x80\x02}(".as_slice(),
        &text("version"),
        b"N",
        &text("entries"),
        b"](",
        &entry,
        &b"h\x01".repeat(20_000),
        b"eu.",
    ]
    .concat();
    let folder = Folder::with(&[]);
    folder.write("trace_0", &dump);
    folder.refuses("diagnose .", "trace_0: this dump cannot be used, because its shared values expand");
}

#[test]
fn text_from_a_log_cannot_drive_the_terminal() {
    let folder =
        Folder::with(&[("job.log", "a:1:1 [0] x.cc:1 NCCL WARN Invalid NCCL_COMM_ID \x1b]0;title\x07\x1b[2J\n")]);
    assert!(!folder.run("diagnose job.log --verbose", 1)[0].contains(['\x1b', '\x07']));
}

#[test]
fn the_result_does_not_depend_on_the_number_of_threads() {
    let folder = Folder::with(&[]);
    let output = |threads| {
        folder.command("diagnose @/hung-job --json").env("RAYON_NUM_THREADS", threads).output().unwrap().stdout
    };
    assert!(output("1").starts_with(b"{\"schema\":1,\"status\":\"fault\""));
    assert_eq!(output("1"), output("7"));
}

#[test]
fn summary_counts_what_a_plain_search_finds_and_writes_each_call() {
    let (folder, calls) = (Folder::with(&[]), example("wrong-size.log").matches("opCount").count());
    let summary = folder.json("summary @/wrong-size.log --csv calls.csv");
    assert_eq!((&summary["calls"], folder.read("calls.csv").lines().count()), (&calls.into(), calls + 1));
    assert!(
        summary["faults"]
            .as_array()
            .unwrap()
            .iter()
            .any(|fault| fault["reason"].as_str().unwrap().starts_with("the size differs"))
    );
}

#[test]
fn startup_names_the_rank_with_the_shortest_bootstrap() {
    let record = |rank: usize| {
        let (bootstrap, total) = if rank == 2 { (0.1, 0.5) } else { (3.1, 3.51) };
        format!(
            "{rank}: n:{rank}:1 [{rank}] NCCL INFO Init timings - ncclCommInitRank: rank {rank} nranks 4 total {total} (kernels 0.40, bootstrap {bootstrap})\n"
        )
    };
    let folder = Folder::with(&[("job.log", &(0..4).map(record).collect::<String>())]);
    let row = &folder.json("startup job.log --csv out")["summary"][0];
    assert_eq!((&row["late_rank"]["rank"], &row["late_rank"]["waited_ms"]), (&2.into(), &3000.0.into()));
    assert_eq!(
        (&row["dominant_phase"], &row["max_abs_residual_ms"], &row["cycles"]),
        (&"bootstrap".into(), &10.0.into(), &1.into())
    );
    assert_eq!(
        ["raw", "summary"].map(|table| folder.read(&format!("out/init_timings_{table}.csv")).lines().count()),
        [5, 2]
    );
}

#[test]
fn losing_any_two_gloo_dumps_never_shifts_the_blame() {
    for lost in [[0, 4], [4, 5], [1, 5], [6, 7], [4, 6], [5, 7]] {
        let kept = (0..8).filter(|rank| !lost.contains(rank)).map(|rank| format!("@/hung-job/dumps/fr_trace_{rank}"));
        let done = Folder::with(&[])
            .command(&format!("diagnose --print ranks {}", Vec::from_iter(kept).join(" ")))
            .output()
            .unwrap();
        assert!(
            matches!(&done.stdout[..], b"" | b"5\n") && matches!(done.status.code(), Some(1 | 3)),
            "{lost:?}: {done:?}"
        );
    }
}

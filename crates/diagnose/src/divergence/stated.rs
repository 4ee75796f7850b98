//! A message that says that calls differ, where the calls themselves do not show whose.

use ranklens_align::Difference;
use ranklens_model::{QuotedCall, Sign};

use crate::Kind;
use crate::case::Case;
use crate::verdict::{Confidence, Draft};

pub(crate) fn stated(case: &Case<'_>) -> Option<Draft> {
    let reports: Vec<_> = case.symptoms(|sign| matches!(sign, Sign::CallsDiffer(_) | Sign::SizesDiffer)).collect();
    let (kind, calls) = match &reports.first()?.sign {
        Sign::CallsDiffer(calls) => match &calls[..] {
            [own, other, ..] => (kind(own, other), format!(": {} against {}", quote(own), quote(other))),
            // Old releases quote only the speaker's call, which does not show what differs.
            _ => (Kind::OpMismatch, String::new()),
        },
        _ => (Kind::SizeMismatch, String::new()),
    };
    let summary = format!(
        "The ranks made calls that do not match{calls}. Whoever noticed may be innocent, and the logs do not show who \
         is not."
    );
    let mut draft = Draft::new(kind, Confidence::Likely, Vec::new(), summary)
        .with_evidence(reports.iter().map(|report| &report.evidence));
    draft.advice = Some(format!("Flight Recorder dumps of the next run will name the rank. {}", kind.advice()));
    Some(draft)
}

fn kind(own: &QuotedCall, other: &QuotedCall) -> Kind {
    match Difference::between(&own.signature, &other.signature) {
        _ if own.number != other.number || own.signature.op != other.signature.op => Kind::OpMismatch,
        Some(Difference::DataType) => Kind::DtypeMismatch,
        // Shapes can differ where the counts do not.
        _ => Kind::SizeMismatch,
    }
}

fn quote(call: &QuotedCall) -> String {
    format!("{} as #{}", call.signature, call.number)
}

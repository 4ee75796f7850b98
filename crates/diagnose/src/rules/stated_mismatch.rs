//! A message says that calls differ. Whoever noticed may be innocent.

use ranklens_align::Difference;
use ranklens_model::Class;

use crate::Kind;
use crate::case::{Case, of_class};
use crate::fault_detail::FaultDetail;
use crate::hypothesis::{Depth, Hypothesis};
use crate::order;
use crate::policy::Support;

pub(super) fn rule<'a>(case: &Case<'a, '_>) -> Vec<Hypothesis<'a>> {
    let reports = of_class(&case.states.complaints, &[Class::CallsDiffer, Class::SizesDiffer]);
    let Some((first, failure)) =
        order::earliest(reports.iter().copied()).and_then(|first| Some((first, first.failure()?)))
    else {
        return Vec::new();
    };
    let kind = match &failure.calls[..] {
        [own, other, ..] if own.number != other.number || own.signature.op != other.signature.op => Kind::OpMismatch,
        [own, other, ..] if Difference::between(&own.signature, &other.signature) == Some(Difference::DataType) => {
            Kind::DtypeMismatch
        }
        // Old releases quote only the writer's call, which does not show what differs.
        [] | [_] if failure.class == Class::CallsDiffer => Kind::OpMismatch,
        // Shapes can differ where the counts do not.
        _ => Kind::SizeMismatch,
    };
    vec![
        Hypothesis::new(kind, Depth::Connection, Support::Inferred(true), FaultDetail::StatedMismatch(first))
            .since(Some(first))
            .citing(reports),
    ]
}

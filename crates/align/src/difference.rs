//! What it takes for two calls to agree.

use ranklens_model::{Count, Op, Signature};

/// The first argument in which two calls that should agree do not.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Difference {
    /// The kind of call.
    Op,
    /// The type of the elements.
    DataType,
    /// Their number.
    Count,
    /// The root.
    Root,
    /// The reduction.
    Reduction,
}

impl Difference {
    /// Compares what both calls recorded. A send and a receive agree if they describe the same message.
    #[inline]
    pub fn between(left: &Signature, right: &Signature) -> Option<Self> {
        fn differ<T: PartialEq>(left: Option<T>, right: Option<T>) -> bool {
            left.zip(right).is_some_and(|(left, right)| left != right)
        }
        let is_message = left.op.is_point_to_point() && right.op.is_point_to_point();
        let exact = |count| if let Count::Exact(count) = count { Some(count) } else { None };
        match () {
            () if left == right => None,
            () if left.op != right.op && !is_message && left.op != Op::Other && right.op != Op::Other => Some(Self::Op),
            () if differ(left.dtype, right.dtype) => Some(Self::DataType),
            () if differ(exact(left.count), exact(right.count)) => Some(Self::Count),
            () if differ(left.root, right.root) && !is_message => Some(Self::Root),
            () => differ(left.reduction, right.reduction).then_some(Self::Reduction),
        }
    }

    /// The argument's name in a sentence.
    pub fn name(self) -> &'static str {
        match self {
            Self::Op => "kind of call",
            Self::DataType => "data type",
            Self::Count => "size",
            Self::Root => "root",
            Self::Reduction => "reduction",
        }
    }
}

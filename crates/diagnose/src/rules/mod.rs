//! The registry of rules. A rule is a pure function from the case to hypotheses, in a file of its own. None calls,
//! edits or outranks another, and their order here means nothing.

mod connection;
mod deadlock;
mod death;
mod divergence;
mod duplicate_gpu;
mod ended_from_outside;
mod exception;
mod far_ahead;
mod group;
mod late_at_stack;
mod library_error;
mod lone_caller;
mod named_absent;
mod never_joined;
mod odd_setting;
mod odd_stack;
mod own_failure;
mod peer_failure;
mod port_down;
mod set_up;
mod silence;
mod stall;
mod stated_mismatch;
mod success;
mod survived_error;
mod transport_hang;
mod unanswered_messages;
mod unexplained;
mod unreachable_address;
mod unresponsive;

use crate::case::Case;
use crate::hypothesis::Hypothesis;
use crate::policy::POLICY;

type Rule = for<'a> fn(&Case<'a, '_>) -> Vec<Hypothesis<'a>>;

// It does not declare the modules, as rustfmt would then not find them.
macro_rules! registry {
    ($($name:ident,)*) => {
        const RULES: &[(&str, Rule)] = &[$((stringify!($name), $name::rule),)*];
    };
}

registry! {
    connection,
    deadlock,
    death,
    divergence,
    duplicate_gpu,
    ended_from_outside,
    exception,
    far_ahead,
    late_at_stack,
    library_error,
    lone_caller,
    named_absent,
    never_joined,
    odd_setting,
    odd_stack,
    own_failure,
    peer_failure,
    port_down,
    set_up,
    silence,
    stall,
    stated_mismatch,
    success,
    survived_error,
    transport_hang,
    unanswered_messages,
    unexplained,
    unreachable_address,
    unresponsive,
}

/// The hypotheses of all rules.
pub(crate) fn propose<'a>(case: &Case<'a, '_>) -> Vec<Hypothesis<'a>> {
    let of_rule = |&(name, rule): &(&'static str, Rule)| {
        rule(case).into_iter().take(POLICY.hypotheses_per_rule).map(move |one| Hypothesis { rule: name, ..one })
    };
    RULES.iter().flat_map(of_rule).collect()
}

//! What launchers put before a line.

use std::borrow::Cow;

use ranklens_model::Speaker;

use crate::words::{self, leading};

/// Removes the escape sequences that colour a terminal.
pub(crate) fn without_colours(text: &str) -> Cow<'_, str> {
    let Some((first, rest)) = text.split_once('\x1b') else { return text.into() };
    let plain = rest.split('\x1b').map(|part| match part.strip_prefix('[') {
        Some(code) => {
            code.trim_start_matches(|letter: char| !letter.is_ascii_alphabetic()).get(1..).unwrap_or_default()
        }
        None => part,
    });
    std::iter::once(first).chain(plain).collect::<String>().into()
}

/// Takes every known prefix off `line`, and returns what they say of its author with the rest of the line.
pub(crate) fn split(line: &str) -> (Speaker, &str) {
    let (mut speaker, mut rest) = (Speaker::default(), line.trim_start_matches('\u{feff}'));
    while let Some(shorter) = strip_one(rest, &mut speaker) {
        rest = shorter.strip_prefix(' ').unwrap_or(shorter);
    }
    (speaker, rest)
}

fn strip_one<'a>(line: &'a str, speaker: &mut Speaker) -> Option<&'a str> {
    let text = line.trim_start_matches(' ');
    if let Some((tag, rest)) = text.strip_prefix('[').and_then(|text| text.split_once(']')) {
        return strip_tag(tag, rest, speaker);
    }
    if let Some((tag, rest)) = text.strip_prefix('(').and_then(|text| text.split_once(')')) {
        // Ray: `(Worker pid=1, ip=10.0.0.1)`.
        speaker.pid = Some(words::number_after(tag, "pid=")?);
        speaker.host = words::after(tag, "ip=").and_then(words::host);
        return Some(rest);
    }
    let word = leading(text, |letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter));
    let rest = text[word.len()..].strip_prefix(':').filter(|rest| rest.is_empty() || rest.starts_with(' '))?;
    if word.bytes().all(|byte| byte.is_ascii_digit()) && speaker.task.is_none() {
        // `srun -l`.
        speaker.task = Some(words::rank(word)?.0);
    } else if is_host_like(word) && line.len() == text.len() && *speaker == Speaker::default() {
        // pdsh.
        speaker.host = words::host(word);
    } else {
        return None;
    }
    Some(rest)
}

/// Tells `node01: ` from `RuntimeError: ` and `srun: `.
fn is_host_like(word: &str) -> bool {
    word.bytes().any(|byte| byte.is_ascii_digit()) && !word.bytes().any(|byte| byte.is_ascii_uppercase())
}

fn strip_tag<'a>(tag: &str, rest: &'a str, speaker: &mut Speaker) -> Option<&'a str> {
    if let Some(number) = tag.strip_prefix("rank") {
        speaker.rank = Some(words::rank(number)?);
    } else if let Some(number) = tag.strip_prefix("default") {
        speaker.local_rank = Some(words::number(number)?);
    } else if let Some(stream) = rest.strip_prefix("<std") {
        // Open MPI: `[1,3]<stdout>:`.
        speaker.task = Some(words::rank(words::after(tag, ",")?)?.0);
        return words::after(stream, ":");
    } else if let Some(pod) = tag.strip_prefix("pod/") {
        speaker.host = words::host(pod);
        return Some(rest);
    } else {
        // MPICH: `[3] `.
        speaker.task = Some(tag.parse::<u32>().ok().filter(|_| rest.starts_with(' ')).and(words::rank(tag))?.0);
        return Some(rest);
    }
    rest.strip_prefix(':')
}

#[cfg(test)]
mod tests {
    use ranklens_model::Rank;

    use super::*;

    #[test]
    fn prefixes_nest_and_messages_are_left_alone() {
        let (speaker, rest) = split("  3: [default1]:[rank9]: RuntimeError: 1: x");
        assert_eq!(
            (speaker.task, speaker.local_rank, speaker.rank, rest),
            (Some(3), Some(1), Some(Rank(9)), "RuntimeError: 1: x")
        );
        assert_eq!(split("[1,12]<stderr>:oops").0.task, Some(12));
        assert_eq!(split("gpu-07: oops").0.host.as_deref(), Some("gpu-07"));
        assert_eq!(split(&without_colours("\x1b[36m(Worker pid=48, ip=10.0.0.2)\x1b[0m oops")).0.pid, Some(48));
        for line in ["srun: error: x", "[0]:", "[E314 09:20:02 x.cpp:1] y", "(function operator())"] {
            assert_eq!(split(line), (Speaker::default(), line));
        }
    }
}

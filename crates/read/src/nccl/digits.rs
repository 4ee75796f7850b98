//! Numbers and separators, read several bytes at a time. A call record has a dozen, and a large log millions of those.

const ONES: u64 = u64::MAX / 255;
const TOP_BITS: u64 = ONES << 7;

/// The value of each hexadecimal digit, and 16 for any other byte.
const DIGITS: [u8; 256] = {
    let (mut table, mut value) = ([16; 256], 0);
    while value < 16 {
        table[b"0123456789abcdef"[value] as usize] = value as u8;
        value += 1;
    }
    table
};

/// The number of 1 to `MOST` digits that `text` begins with, and what follows it.
fn leading<const BASE: u8, const MOST: usize>(text: &[u8]) -> Option<(u64, &[u8])> {
    let digit = |index: usize| text.get(index).map(|byte| DIGITS[usize::from(*byte)]).filter(|digit| *digit < BASE);
    let (mut value, mut length) = (u64::from(digit(0)?), 1);
    while let Some(digit) = digit(length) {
        value = value.wrapping_mul(u64::from(BASE)).wrapping_add(u64::from(digit));
        length += 1;
    }
    (length <= MOST).then(|| (value, &text[length..]))
}

/// As [`leading`] for decimal digits. Lengths vary from line to line, so up to seven are read without a branch.
#[inline(always)]
pub(super) fn leading_decimal(text: &[u8]) -> Option<(u64, &[u8])> {
    if let Some(first) = text.first_chunk() {
        let (values, others) = decimal_digits(first);
        let length = others.trailing_zeros() as usize / 8;
        if (1..8).contains(&length) {
            return Some((joined::<10>(values << (64 - 8 * length)), &text[length..]));
        }
    }
    leading::<10, 19>(text)
}

/// As [`leading_decimal`] for hexadecimal digits.
#[inline(always)]
pub(super) fn leading_hex(text: &[u8]) -> Option<(u64, &[u8])> {
    if let Some(first) = text.first_chunk() {
        let bytes = u64::from_le_bytes(*first);
        let (low, is_ascii) = (bytes & !TOP_BITS, !bytes & TOP_BITS);
        let letters = (low + ONES * u64::from(0x80 - b'a')) & !(low + ONES * u64::from(0x7f - b'f')) & is_ascii;
        let length = (decimal_digits(first).1 & !letters).trailing_zeros() as usize / 8;
        if (1..8).contains(&length) {
            let values = (bytes & (ONES * 0xf)) + (letters >> 7) * 9;
            return Some((joined::<16>(values << (64 - 8 * length)), &text[length..]));
        }
    }
    leading::<16, 16>(text)
}

/// The value of each byte that is a digit, and the top bit of each that is not.
#[inline(always)]
fn decimal_digits(bytes: &[u8; 8]) -> (u64, u64) {
    // Digits become 0 to 9, and adding 118 sets the top bit of any byte above that.
    let values = u64::from_le_bytes(*bytes) ^ (ONES * u64::from(b'0'));
    (values, (((values & !TOP_BITS) + ONES * 118) | values) & TOP_BITS)
}

/// The number whose digits are the bytes. Neighbours are joined into numbers of two, four and then eight digits.
#[inline(always)]
fn joined<const BASE: u64>(ones: u64) -> u64 {
    let twos = ones.wrapping_mul(BASE).wrapping_add(ones >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (twos * BASE.pow(2) + (twos >> 16)) & 0x0000_ffff_0000_ffff;
    (fours & 0xffff) * BASE.pow(4) + (fours >> 32)
}

/// The decimal number that `text` ends with, of which at most ten digits are taken, and what precedes them.
#[inline(always)]
pub(super) fn trailing(text: &[u8]) -> Option<(&[u8], u32)> {
    let Some(last) = text.last_chunk() else { return trailing_by_bytes(text) };
    let (values, others) = decimal_digits(last);
    let length = others.leading_zeros() as usize / 8;
    if !(1..8).contains(&length) {
        return trailing_by_bytes(text);
    }
    Some((&text[..text.len() - length], joined::<10>(values & (u64::MAX << (64 - 8 * length))) as u32))
}

#[cold]
fn trailing_by_bytes(text: &[u8]) -> Option<(&[u8], u32)> {
    let length = text.iter().rev().take(10).take_while(|byte| byte.is_ascii_digit()).count();
    let (rest, digits) = text.split_at(text.len() - length);
    leading::<10, 10>(digits).map(|(value, _)| (rest, value as u32))
}

/// The place of the first `wanted` in `window`, or 16.
#[inline(always)]
pub(super) fn place_of(wanted: u8, window: &[u8; 16]) -> usize {
    first_marked(wanted, window).trailing_zeros() as usize / 8
}

#[inline(always)]
pub(super) fn first_space_is_at<const INDEX: usize>(window: &[u8; 16]) -> bool {
    first_marked(b' ', window) << (8 * (15 - INDEX)) == 1 << 127
}

/// The top bit of the first `wanted` in `window`, and maybe those of later bytes.
#[inline(always)]
fn first_marked(wanted: u8, window: &[u8; 16]) -> u128 {
    const ONES: u128 = u128::MAX / 255;
    let apart = u128::from_le_bytes(*window) ^ (ONES * u128::from(wanted));
    apart.wrapping_sub(ONES) & !apart & (ONES << 7)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::string::bytes_regex;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: prop::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_trailing_number_is_the_one_that_was_written(
            before in bytes_regex("(?s-u:.{0,9}[^0-9])?").unwrap(),
            digits in "[0-9]{0,9}",
        ) {
            let text = [&before, digits.as_bytes()].concat();
            prop_assert_eq!(trailing(&text), digits.parse().ok().map(|number| (&before[..], number)));
        }

        #[test]
        fn a_leading_number_is_the_one_that_was_written(
            digits in "[0-9]{0,10}|[0-9a-f]{0,18}",
            after in bytes_regex("(?s-u:[^0-9a-f].{0,12})?").unwrap(),
        ) {
            let text = [digits.as_bytes(), &after].concat();
            let written = |base| u64::from_str_radix(&digits, base).ok().map(|number| (number, &after[..]));
            prop_assert_eq!(leading_hex(&text), written(16).filter(|_| digits.len() <= 16));
            if digits.bytes().all(|byte| byte.is_ascii_digit()) {
                prop_assert_eq!(leading_decimal(&text), written(10));
            }
        }

        #[test]
        fn a_byte_is_found_where_a_search_finds_it(window in prop::array::uniform16(prop_oneof![0x1f..0x23u8, any::<u8>()])) {
            prop_assert_eq!(place_of(b' ', &window), window.iter().position(|byte| *byte == b' ').unwrap_or(16));
            prop_assert_eq!(first_space_is_at::<2>(&window), place_of(b' ', &window) == 2);
        }
    }
}

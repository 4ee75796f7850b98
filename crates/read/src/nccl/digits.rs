//! Numbers and separators, read several bytes at a time. A call record has a dozen, and a large log millions of those.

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
#[inline(always)]
pub(super) fn leading<const BASE: u8, const MOST: usize>(text: &[u8]) -> Option<(u64, &[u8])> {
    let digit = |index: usize| text.get(index).map(|byte| DIGITS[usize::from(*byte)]).filter(|digit| *digit < BASE);
    let (mut value, mut length) = (u64::from(digit(0)?), 1);
    while let Some(digit) = digit(length) {
        value = value.wrapping_mul(u64::from(BASE)).wrapping_add(u64::from(digit));
        length += 1;
    }
    (length <= MOST).then(|| (value, &text[length..]))
}

/// As [`leading`] for hexadecimal digits, but quick for twelve, which nearly every address on 64-bit Linux has.
#[inline(always)]
pub(super) fn leading_address(text: &[u8]) -> Option<(u64, &[u8])> {
    if let Some((twelve, rest @ ([] | [b' ', ..]))) = text.split_first_chunk::<12>() {
        let digits = twelve.map(|byte| DIGITS[usize::from(byte)]);
        if digits.iter().fold(0, |all, digit| all | digit) < 16 {
            return Some((digits.iter().fold(0, |value, digit| value << 4 | u64::from(*digit)), rest));
        }
    }
    leading::<16, 16>(text)
}

/// The decimal number that `text` ends with, of which at most ten digits are taken, and what precedes them.
#[inline(always)]
pub(super) fn trailing(text: &[u8]) -> Option<(&[u8], u32)> {
    const ONES: u64 = u64::MAX / 255;
    let Some(last) = text.last_chunk() else { return trailing_by_bytes(text) };
    // Digits become 0 to 9, and adding 118 sets the top bit of any byte above that.
    let values = u64::from_le_bytes(*last) ^ (ONES * u64::from(b'0'));
    let others = (((values & (ONES * 0x7f)) + ONES * 118) | values) & (ONES << 7);
    let length = others.leading_zeros() as usize / 8;
    if !(1..8).contains(&length) {
        return trailing_by_bytes(text);
    }
    // Neighbours are joined into numbers of two, four and then eight digits.
    let ones = values & (u64::MAX << (64 - 8 * length));
    let twos = (ones.wrapping_mul(10) + (ones >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (twos * 100 + (twos >> 16)) & 0x0000_ffff_0000_ffff;
    Some((&text[..text.len() - length], (fours * 10_000 + (fours >> 32)) as u32))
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
    const ONES: u128 = u128::MAX / 255;
    let apart = u128::from_le_bytes(*window) ^ (ONES * u128::from(wanted));
    (apart.wrapping_sub(ONES) & !apart & (ONES << 7)).trailing_zeros() as usize / 8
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
        fn an_address_is_the_one_that_was_written(digits in "[0-9a-f]{0,18}", after in "([ g:][ 0-9a-f]{0,12})?") {
            let text = digits.clone() + &after;
            let written = u64::from_str_radix(&digits, 16).ok().filter(|_| digits.len() <= 16);
            prop_assert_eq!(leading_address(text.as_bytes()), written.map(|address| (address, after.as_bytes())));
        }

        #[test]
        fn a_byte_is_found_where_a_search_finds_it(window in prop::array::uniform16(prop_oneof![0x1f..0x23u8, any::<u8>()])) {
            prop_assert_eq!(place_of(b' ', &window), window.iter().position(|byte| *byte == b' ').unwrap_or(16));
        }
    }
}

//! Which bytes of a short window are of some class, as the bits of a number, the first byte lowest.
//!
//! Within one line, calling `memchr` or leaving a loop costs more than looking at a whole window.

use wide::u8x16;

pub(super) const WINDOW: usize = 64;

/// The bytes that are `first` or `second`.
#[inline(always)]
pub(super) fn either(window: &[u8; WINDOW], first: u8, second: u8) -> u64 {
    mask(window, |bytes| bytes.simd_eq(u8x16::splat(first)) | bytes.simd_eq(u8x16::splat(second)))
}

/// The bytes that can be part of a host's name.
#[inline(always)]
pub(super) fn in_name(window: &[u8; WINDOW]) -> u64 {
    let within = |bytes: u8x16, first: u8, last: u8| {
        let offsets = bytes - u8x16::splat(first);
        offsets.min(u8x16::splat(last - first)).simd_eq(offsets)
    };
    let letters_and_digits = |bytes| within(bytes | u8x16::splat(0x20), b'a', b'z') | within(bytes, b'0', b'9');
    mask(window, |bytes| {
        letters_and_digits(bytes) | bytes.simd_eq(u8x16::splat(b'-')) | bytes.simd_eq(u8x16::splat(b'_'))
    })
}

#[inline(always)]
fn mask(window: &[u8; WINDOW], test: impl Fn(u8x16) -> u8x16) -> u64 {
    let mut mask = 0;
    for (index, bytes) in window.as_chunks::<16>().0.iter().enumerate() {
        mask |= u64::from(test(u8x16::new(*bytes)).to_bitmask()) << (16 * index);
    }
    mask
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_has_its_class_and_its_bit() {
        for byte in 0..=u8::MAX {
            let (mut window, place) = ([b' '; WINDOW], usize::from(byte) % WINDOW);
            window[place] = byte;
            assert_eq!(in_name(&window), u64::from(byte.is_ascii_alphanumeric() || b"-_".contains(&byte)) << place);
            assert_eq!(either(&window, b'N', b'\n'), u64::from(b"N\n".contains(&byte)) << place);
        }
    }
}

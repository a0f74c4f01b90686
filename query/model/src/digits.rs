//! Writes whole numbers, most of which are small.

/// The digits of each number below 1,000 from its first byte on, and in its last byte how many they are.
static SMALL: [[u8; 4]; 1000] = {
    let mut all = [[0; 4]; 1000];
    let mut number = 0;
    while number < all.len() {
        let hundreds = b'0' + (number / 100) as u8;
        let tens = b'0' + (number / 10 % 10) as u8;
        let ones = b'0' + (number % 10) as u8;
        all[number] = match number {
            0..10 => [ones, 0, 0, 1],
            10..100 => [tens, ones, 0, 2],
            _ => [hundreds, tens, ones, 3],
        };
        number += 1;
    }
    all
};

/// Appends the decimal digits of `number`. For a small one that takes no call, and no branch on its length.
#[inline]
pub fn write_digits(out: &mut Vec<u8>, number: u64) {
    let Some(entry @ [.., len]) = SMALL.get(number as usize) else {
        return out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
    };
    let end = out.len() + usize::from(*len);
    out.extend_from_slice(entry);
    out.truncate(end);
}

#[cfg(test)]
mod tests {
    #[test]
    fn it_writes_what_display_does() {
        for number in (0..1100).chain([u64::MAX]) {
            let mut out = b"x".to_vec();
            super::write_digits(&mut out, number);
            assert_eq!(out, format!("x{number}").into_bytes());
        }
    }
}

//! Whole lines of svmlight text, as compressed rows.

/// How indices become columns.
#[derive(Clone, Copy)]
pub struct Layout {
    /// The index of the first column: 0 or 1.
    pub base: u64,
    /// Columns must be below this.
    pub limit: u64,
}

#[derive(Default, Debug, PartialEq)]
pub struct Chunk {
    pub labels: Vec<f64>,
    /// Where each row ends in `indices`, within which they rise.
    pub ends: Vec<usize>,
    pub indices: Vec<u32>,
    pub values: Vec<f64>,
    /// One more than the largest column.
    pub width: usize,
    /// Line ends passed; after an error, those before the bad line.
    pub lines: usize,
}

#[inline]
fn ends_token(rest: &[u8]) -> bool {
    rest.first().is_none_or(|byte| matches!(byte, b' ' | b'\t' | b'\n' | b'\r' | b'#'))
}

/// The token at the start of `rest`, for a message.
fn quoted(rest: &[u8]) -> String {
    let most = rest.len().min(40);
    let len = (0..most).find(|&k| ends_token(&rest[k..])).unwrap_or(most);
    format!("{:?}", String::from_utf8_lossy(&rest[..len]))
}

/// The value of the digits that start `text`, and their count, up to 8. It takes no branch on the
/// count, which would mispredict. Lemire (2021), "Number parsing at a gigabyte per second".
#[inline]
fn digits(text: &[u8; 8]) -> (u64, usize) {
    const EACH: u64 = u64::MAX / 255;
    let word = u64::from_le_bytes(*text) ^ (0x30 * EACH);
    let others = (word | word.wrapping_add(0x76 * EACH)) & (0x80 * EACH);
    let count = others.trailing_zeros() / 8;
    let word = word.checked_shl(64 - 8 * count).unwrap_or(0);
    let pairs = (word.wrapping_mul(1 + (10 << 8)) >> 8) & 0x00FF_00FF_00FF_00FF;
    let quads = (pairs.wrapping_mul(1 + (100 << 16)) >> 16) & 0x0000_FFFF_0000_FFFF;
    (quads.wrapping_mul(1 + (10_000 << 32)) >> 32, count as usize)
}

/// A token such as `-0.25`: one digit, and up to eight decimals. Both sides of the division are
/// exact, so it rounds correctly.
#[inline]
fn short_decimal(text: &[u8]) -> Option<(f64, &[u8])> {
    const POWERS: [f64; 9] = [1.0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8];
    let negative = *text.first()? == b'-';
    let [unit @ b'0'..=b'9', b'.', decimals @ ..] = &text[usize::from(negative)..] else {
        return None;
    };
    let (fraction, count) = digits(decimals.first_chunk()?);
    let size = (f64::from(unit - b'0') * POWERS[count] + fraction as i64 as f64) / POWERS[count];
    ends_token(&decimals[count..])
        .then(|| (if negative { -size } else { size }, &decimals[count..]))
}

/// A finite number that fills its token, and what follows it.
#[inline]
fn number(text: &[u8]) -> Option<(f64, &[u8])> {
    if let Some(found) = short_decimal(text) {
        return Some(found);
    }
    let (value, len) = fast_float2::parse_partial::<f64, _>(text).ok()?;
    (value.is_finite() && ends_token(&text[len..])).then(|| (value, &text[len..]))
}

/// Digits up to a colon, and what follows that. An index too long to hold saturates.
#[inline]
fn index(text: &[u8]) -> Option<(u64, &[u8])> {
    if let Some((index, count @ 1..8)) = text.first_chunk().map(digits) {
        return (text[count] == b':').then(|| (index, &text[count + 1..]));
    }
    let mut index = 0u64;
    for (k, &byte) in text.iter().enumerate() {
        match byte {
            b'0'..=b'9' => index = (10 * index + u64::from(byte - b'0')).min(1 << 59),
            b':' if k > 0 => return Some((index, &text[k + 1..])),
            _ => break,
        }
    }
    None
}

#[inline]
fn skip_blanks(mut text: &[u8]) -> &[u8] {
    while let [b' ' | b'\t', rest @ ..] = text {
        text = rest;
    }
    text
}

impl Chunk {
    /// Appends the rows of `text`. An error says what is wrong with the first bad line.
    pub fn parse(&mut self, mut text: &[u8], layout: Layout) -> Result<(), String> {
        loop {
            text = skip_blanks(text);
            text = match text {
                [] => return Ok(()),
                [b'\r', b'\n', rest @ ..] | [b'\n' | b'\r', rest @ ..] => {
                    self.lines += 1;
                    rest
                }
                // Joined files leave a byte-order mark at the start of a line.
                [0xEF, 0xBB, 0xBF, rest @ ..] => rest,
                [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] => {
                    return Err("the text is UTF-16; save it as UTF-8".into());
                }
                // A skippable frame (RFC 8878, section 3.1.2), which niffler takes for plain text.
                [0x50..=0x5F, 0x2A, 0x4D, 0x18, ..] => {
                    return Err("this is Zstandard in the framing of pzstd, which is not read; \
                                unpack it with `zstd -d`, or compress it with `zstd -T0`"
                        .into());
                }
                [b'#', ..] => {
                    let end = text.iter().position(|byte| matches!(byte, b'\n' | b'\r'));
                    &text[end.unwrap_or(text.len())..]
                }
                _ => self.parse_row(text, layout)?,
            };
        }
    }

    fn parse_row<'a>(&mut self, line: &'a [u8], layout: Layout) -> Result<&'a [u8], String> {
        let (label, mut text) = number(line)
            .ok_or_else(|| format!("the label {} is not one finite number", quoted(line)))?;
        let (start, mut next_column, mut sorted) = (self.indices.len(), 0, true);
        loop {
            text = skip_blanks(text);
            if ends_token(text) {
                break;
            }
            let rule = "index:value, with a whole index and a finite value";
            let malformed = || format!("{} is not {rule}", quoted(text));
            let Some((index, rest)) = index(text) else {
                text = text.strip_prefix(b"qid:").and_then(number).ok_or_else(malformed)?.1;
                continue;
            };
            let (value, rest) = number(rest).ok_or_else(malformed)?;
            let column = index.wrapping_sub(layout.base);
            if column >= layout.limit {
                let (token, first, last) =
                    (quoted(text), layout.base, layout.limit - 1 + layout.base);
                return Err(format!(
                    "the index of {token} is outside the allowed {first} to {last}"
                ));
            }
            (sorted, next_column) = (sorted && column >= next_column, column + 1);
            self.indices.push(column as u32);
            self.values.push(value);
            text = rest;
        }
        if !sorted && let Err(column) = self.sort_row(start) {
            return Err(format!("index {} appears twice", u64::from(column) + layout.base));
        }
        if let Some(&last) = self.indices[start..].last() {
            self.width = self.width.max(last as usize + 1);
        }
        self.labels.push(label);
        self.ends.push(self.indices.len());
        Ok(text)
    }

    /// Fails with a column that is repeated.
    fn sort_row(&mut self, start: usize) -> Result<(), u32> {
        let mut entries: Vec<(u32, f64)> =
            self.indices.drain(start..).zip(self.values.drain(start..)).collect();
        entries.sort_unstable_by_key(|entry| entry.0);
        self.indices.extend(entries.iter().map(|entry| entry.0));
        self.values.extend(entries.iter().map(|entry| entry.1));
        entries.windows(2).find(|pair| pair[0].0 == pair[1].0).map_or(Ok(()), |pair| Err(pair[0].0))
    }

    /// Empties it, and keeps its memory.
    pub fn clear(&mut self) {
        self.labels.clear();
        self.ends.clear();
        self.indices.clear();
        self.values.clear();
        (self.width, self.lines) = (0, 0);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const LAYOUT: Layout = Layout { base: 1, limit: 50 };

    fn fragments() -> impl Strategy<Value = Vec<u8>> {
        let tokens = [
            "1",
            "-1",
            " ",
            " 7:",
            " 3:.5",
            "0",
            ":",
            "e9",
            "e999",
            "\n",
            "\r",
            "#",
            "\t",
            " qid:",
            "nan",
            "\u{feff}",
            "99999999999999999999",
        ];
        let token =
            prop::sample::select(tokens.to_vec()).prop_map(|token| token.as_bytes().to_vec());
        prop::collection::vec(
            prop_oneof![20 => token, 1 => any::<u8>().prop_map(|byte| vec![byte])],
            0..12,
        )
        .prop_map(|parts| parts.concat())
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 30_000, ..crate::seeded_cases() })]

        #[test]
        fn numbers_are_read_as_the_standard_library_reads_them(
            token in "-?[0-9]{1,2}\\.[0-9]{0,10}(e-?[0-9])?", column in 0..1u64 << 34, shift in 0..34,
        ) {
            let line = format!("{}:{token} 1:1 2:1", column >> shift);
            let (found, rest) = index(line.as_bytes()).unwrap();
            prop_assert_eq!(found, column >> shift);
            prop_assert_eq!(number(rest).unwrap().0.to_bits(), token.parse::<f64>().unwrap().to_bits());
        }

        #[test]
        fn any_bytes_give_sound_rows_or_an_error(text in fragments()) {
            let mut chunk = Chunk::default();
            if chunk.parse(&text, LAYOUT).is_ok() {
                prop_assert_eq!(chunk.labels.len(), chunk.ends.len());
                prop_assert_eq!(chunk.ends.last().copied().unwrap_or(0), chunk.values.len());
                prop_assert!(chunk.values.iter().chain(&chunk.labels).all(|value| value.is_finite()));
                prop_assert!(chunk.width <= 50 && chunk.indices.iter().all(|&j| (j as usize) < chunk.width));
                for (&start, &end) in [0].iter().chain(&chunk.ends).zip(&chunk.ends) {
                    prop_assert!(chunk.indices[start..end].is_sorted_by(|a, b| a < b));
                }
            }
        }
    }
}

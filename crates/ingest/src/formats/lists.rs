//! A list in one cell, as JSON, Python, NumPy, PyTorch and TensorFlow print it.

use std::borrow::Cow;

const WRAPPERS: [&str; 7] = ["tensor", "array", "Array", "list", "tf.Tensor", "frozenset", "set"];

/// As `tensor(…)` and `np.float32(…)` are.
pub fn is_wrapped(cell: &str) -> bool {
    cell.split_once('(').is_some_and(|(name, _)| is_wrapper(name))
}

fn is_wrapper(name: &str) -> bool {
    WRAPPERS.contains(&name) || name.strip_prefix("np.").is_some_and(|kind| !kind.contains(' '))
}

/// `None` for a cell that is no list. A printed scalar, as `tensor(0.9)`, is a list of one.
pub fn items(cell: &str) -> Option<Vec<Cow<'_, str>>> {
    // A class may well be named `(other)`.
    let is_tuple_or_set = cell.starts_with(['(', '{']) && cell.contains([',', '\'', '"']);
    if !(cell.starts_with('[') || is_tuple_or_set || is_wrapped(cell) || cell == "()") {
        return None;
    }
    let (mut items, mut rest, mut depth, mut has_closed_row) = (Vec::new(), cell, 0_usize, false);
    loop {
        rest = rest.trim_start_matches(|letter: char| letter.is_whitespace() || letter == ',');
        match rest.chars().next()? {
            // A second row makes it a matrix.
            '[' if has_closed_row => return None,
            '[' | '(' | '{' => (depth, rest) = (depth + 1, &rest[1..]),
            closing @ (']' | ')' | '}') => {
                (depth, rest) = (depth.checked_sub(1)?, &rest[1..]);
                has_closed_row |= closing == ']';
                if depth == 0 {
                    return rest.is_empty().then_some(items);
                }
            }
            '\'' | '"' => {
                let (text, after) = quoted(rest)?;
                items.push(text);
                rest = after;
            }
            _ => {
                let (word, after) = rest.split_at(rest.find([',', '[', ']', '(', ')', '{', '}', '='])?);
                rest = match after.chars().next()? {
                    '=' => after_keywords(after)?,
                    '(' if is_wrapper(word) => after,
                    '(' | '[' | '{' => return None,
                    _ if word.starts_with(':') => return None,
                    _ => {
                        items.extend(bare_items(word.trim()).into_iter().map(Cow::Borrowed));
                        after
                    }
                };
            }
        }
    }
}

/// NumPy parts numbers with spaces alone.
fn bare_items(text: &str) -> Vec<&str> {
    let words: Vec<&str> = text
        .split(|letter: char| letter.is_whitespace() || letter == ';')
        .filter(|word| !word.is_empty())
        .collect();
    let is_number = |word: &&str| word.parse::<f64>().is_ok() || ["...", "True", "False"].contains(word);
    if words.iter().all(is_number) { words } else { vec![text] }
}

/// The text in the quotes that `cell` starts with, and what follows them.
fn quoted(cell: &str) -> Option<(Cow<'_, str>, &str)> {
    let (quote, mut is_escaped) = (cell.as_bytes()[0], false);
    let is_end = |byte: u8| {
        let is_end = byte == quote && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        is_end
    };
    let (whole, after) = cell.split_at(cell.bytes().skip(1).position(is_end)? + 2);
    let inside = &whole[1..whole.len() - 1];
    let unescaped = || serde_json::from_str(whole).unwrap_or_else(|_| inside.replace("\\'", "'"));
    Some((if inside.contains('\\') { unescaped().into() } else { inside.into() }, after))
}

/// Skips `device='cuda:0', shape=(2,)` and the like, up to the bracket that closes their call.
fn after_keywords(text: &str) -> Option<&str> {
    let mut depth = 1;
    let is_end = |byte: u8| {
        depth += i32::from(byte == b'(') - i32::from(byte == b')');
        depth == 0
    };
    Some(&text[text.bytes().position(is_end)?..])
}

#[cfg(test)]
mod tests {
    use super::items;

    #[test]
    fn lists_are_read_as_their_libraries_print_them() {
        for (cell, expected) in [
            ("[0.1, 0.9]", "0.1|0.9"),
            ("[1.0e-01\n 9.0e-01 ]", "1.0e-01|9.0e-01"),
            ("tensor([[0.1000, 0.9000]], device='cuda:0', grad_fn=<SoftmaxBackward0>)", "0.1000|0.9000"),
            ("array([0.1, 0.9], dtype=float32)", "0.1|0.9"),
            ("tf.Tensor([0.1 0.9], shape=(2,), dtype=float32)", "0.1|0.9"),
            ("[np.float32(0.1), np.float32(0.9)]", "0.1|0.9"),
            ("[tensor(0.1, device='cuda:0'), tensor(0.9, device='cuda:0')]", "0.1|0.9"),
            ("tensor(3)", "3"),
            ("('a, (b)',)", "a, (b)"),
            ("['polyp' \"Crohn's\"]", "polyp|Crohn's"),
            (r#"["B\u00e6rum"]"#, "Bærum"),
            ("[small intestine, polyp]", "small intestine|polyp"),
            ("[]", ""),
        ] {
            assert_eq!(items(cell).unwrap().join("|"), expected, "{cell}");
        }
        for cell in
            ["polyp", "(other)", "Blood (fresh)", "[1] polyp", "[[1, 2], [3, 4]]", "[0.1, 0.9", "{'a': 1}"]
        {
            assert_eq!(items(cell), None, "{cell}");
        }
    }
}

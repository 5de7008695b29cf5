//! The Levenshtein distance by the bit vectors of Myers (1999), which settle 64 cells of the table at a time.

/// The sequences hold small numbers, such as those of classes.
pub fn edit_distance(first: &[usize], second: &[usize]) -> usize {
    let (rows, columns) = if first.len() < second.len() { (first, second) } else { (second, first) };
    let symbols = first.iter().chain(second).max().map_or(0, |highest| highest + 1);
    // For each column, how the distance changes from the column before, along the last row that is settled.
    let mut steps = vec![1_i8; columns.len()];
    for block in rows.chunks(64) {
        let mut rows_with = vec![0_u64; symbols];
        block.iter().enumerate().for_each(|(row, symbol)| rows_with[*symbol] |= 1 << row);
        // The rows at which the distance rises from the row above, and those at which it falls.
        let (mut rises, mut falls, last_row) = (u64::MAX, 0_u64, block.len() - 1);
        for (step, symbol) in steps.iter_mut().zip(columns) {
            let (from_above_rises, from_above_falls) = (u64::from(*step > 0), u64::from(*step < 0));
            let matches = rows_with[*symbol] | from_above_falls;
            let is_free = ((matches & rises).wrapping_add(rises) ^ rises) | matches | falls;
            let (across_rises, across_falls) = (falls | !(is_free | rises), rises & is_free);
            *step = (across_rises >> last_row & 1) as i8 - (across_falls >> last_row & 1) as i8;
            let (across_rises, across_falls) =
                (across_rises << 1 | from_above_rises, across_falls << 1 | from_above_falls);
            (rises, falls) = (across_falls | !(is_free | across_rises), across_rises & is_free);
        }
    }
    rows.len().saturating_add_signed(steps.iter().map(|&step| isize::from(step)).sum())
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    #[test]
    fn it_agrees_with_the_plain_table() {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        for _ in 0..300 {
            let symbols = random.random_range(1..6);
            let [first, second] = [(); 2].map(|()| {
                Vec::from_iter((0..random.random_range(0..200)).map(|_| random.random_range(0..symbols)))
            });
            assert_eq!(super::edit_distance(&first, &second), strsim::generic_levenshtein(&first, &second));
        }
    }
}

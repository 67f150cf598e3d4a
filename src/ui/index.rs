//! Index arithmetic for lists.

/// Returns `index + offset`, clamped to `0..length`. Returns 0 if `length` is 0.
pub fn offset_clamped(index: usize, offset: isize, length: usize) -> usize {
    index.saturating_add_signed(offset).min(length.saturating_sub(1))
}

/// Returns the item at `index + offset`, wrapping around at both ends. `items` must not be empty.
pub fn get_wrapping<T: Copy>(items: &[T], index: usize, offset: isize) -> T {
    items[(index as isize + offset).rem_euclid(items.len() as isize) as usize]
}

//! Arrays with an entry for each column, which steps visit at random.

use crate::runtime::{Error, Result};

/// Appends zeros up to `len`.
pub fn grow<T: Clone + Default>(array: &mut Vec<T>, len: usize) -> Result<()> {
    let refused = |_| Error::OutOfMemory(len.saturating_mul(size_of::<T>()));
    let before = array.capacity();
    array.try_reserve(len.saturating_sub(array.len())).map_err(refused)?;
    if array.capacity() > before {
        ask_for_huge_pages(array.as_mut_ptr().cast(), array.capacity() * size_of::<T>());
    }
    array.resize(len.max(array.len()), T::default());
    Ok(())
}

/// With small pages, faults and address translation cost more than a pass. NumPy asks for the same.
#[cfg(target_os = "linux")]
fn ask_for_huge_pages(start: *mut u8, bytes: usize) {
    const HUGE_PAGE: usize = 2 << 20;
    const MADV_HUGEPAGE: i32 = 14;
    unsafe extern "C" {
        fn madvise(start: *mut u8, bytes: usize, advice: i32) -> i32;
    }
    let skipped = start.align_offset(HUGE_PAGE);
    let whole = bytes.saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if whole > 0 {
        // SAFETY: the range lies within the allocation. The advice changes no content, so a refusal
        // does no harm.
        unsafe { madvise(start.add(skipped), whole, MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
fn ask_for_huge_pages(_: *mut u8, _: usize) {}

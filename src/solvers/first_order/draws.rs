//! The rows of an epoch, in a random order.

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::Task;
use crate::design::{Tile, TileStore, tile_len};
use crate::runtime::Result;

pub struct Draws {
    generator: Xoshiro256PlusPlus,
    /// For shuffled passes: all rows, and how many of them this pass has left.
    order: Vec<usize>,
    left: usize,
}

impl Draws {
    pub fn new(task: Task) -> Self {
        let order =
            if task.options.shuffles { (0..task.model.n_rows()).collect() } else { Vec::new() };
        Self { generator: Xoshiro256PlusPlus::seed_from_u64(task.options.seed), order, left: 0 }
    }

    pub fn below(&mut self, count: usize) -> usize {
        self.generator.random_range(0..count)
    }

    fn next_row(&mut self, n_rows: usize) -> usize {
        if self.order.is_empty() {
            return self.below(n_rows);
        }
        if self.left == 0 {
            self.order.shuffle(&mut self.generator);
            self.left = n_rows;
        }
        self.left -= 1;
        self.order[self.left]
    }

    /// Calls `visit` on `count` drawn rows in all, a few at a time, with their places in a tile. The
    /// next few load meanwhile.
    pub fn each_tile(
        &mut self,
        task: Task,
        mut count: usize,
        mut visit: impl FnMut(&[usize], &[usize], Tile),
    ) -> Result<()> {
        let (design, mut store) = (task.model.data.design, TileStore::default());
        let (n, len, mut unused) =
            (design.n_rows(), tile_len(design).min(16), TileStore::default());
        let whole = (design.lends_rows() && 4 * count >= n)
            .then(|| design.tile(&Vec::from_iter(0..n), &mut unused));
        let in_order = Vec::from_iter(0..len);
        let mut draw = |rows: &mut Vec<usize>| {
            rows.clear();
            rows.extend((0..len.min(count)).map(|_| self.next_row(n)));
            count -= rows.len();
        };
        let (mut rows, mut next) = (Vec::new(), Vec::new());
        draw(&mut next);
        for tiles in 1usize.. {
            std::mem::swap(&mut rows, &mut next);
            if rows.is_empty() {
                break;
            }
            draw(&mut next);
            let (places, tile) = match whole {
                Some(whole) => (&rows, whole),
                None => (&in_order, design.tile(&rows, &mut store)),
            };
            design.prefetch_rows(&next);
            visit(&rows, places, tile);
            if tiles % 16 == 0 || !task.operators[0].is_separable() {
                task.model.monitor.check()?;
            }
        }
        Ok(())
    }
}

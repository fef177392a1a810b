//! Every layout against plain loops over the same entries.

use proptest::prelude::*;

use super::*;
use crate::kernels::LANES;

#[derive(Debug)]
struct Table {
    n: usize,
    d: usize,
    /// By rows; exact in `f32`.
    entries: Vec<f64>,
}

fn tables() -> impl Strategy<Value = Table> {
    (1..70usize, 1..40usize, 0.05..1.0f64).prop_flat_map(|(n, d, density)| {
        let entry = (-8..8i32, 0.0..1.0f64)
            .prop_map(move |(x, u)| if u < density { f64::from(x) / 4.0 } else { 0.0 });
        prop::collection::vec(entry, n * d).prop_map(move |entries| Table { n, d, entries })
    })
}

impl Table {
    fn at(&self, i: usize, j: usize) -> f64 {
        self.entries[i * self.d + j]
    }

    /// Neighbouring columns share a coded block for as long as no row has an entry in two of them.
    fn as_frame(&self) -> table::Table<'_> {
        let (mut numeric, mut coded, mut first) = (Vec::new(), Vec::new(), 0);
        while first < self.d {
            let entries =
                |i: usize, end: usize| (first..end).filter(move |&j| self.at(i, j) != 0.0);
            let is_block = |&end: &usize| (0..self.n).all(|i| entries(i, end).count() <= 1);
            let end = (first + 1..=self.d).take_while(is_block).last().unwrap();
            let values =
                (0..self.n).map(|i| entries(i, end).map(|j| self.at(i, j)).sum()).collect();
            let codes =
                (0..self.n).map(|i| entries(i, end).next().map_or(200, |j| (j - first + 1) as u8));
            let codes = match first % 3 {
                0 => table::Codes::Byte(codes.collect()),
                1 => table::Codes::Short(codes.map(u16::from).collect()),
                _ => table::Codes::Long(codes.map(u32::from).collect()),
            };
            let columns = [table::ABSENT].into_iter().chain(first as u32..end as u32).collect();
            match end - first + first % 4 {
                1 | 2 => numeric.extend((first..end).map(|column| table::Numeric {
                    column,
                    values: (0..self.n).map(|i| self.at(i, column)).collect(),
                })),
                _ => coded.push(table::Coded { codes, values: Some(values), columns }),
            }
            first = end;
        }
        table::Table::new((self.n, self.d), numeric, coded, 1e-15).unwrap()
    }

    fn each_layout(&self, check: impl Fn(&dyn Design)) {
        let (n, d) = (self.n, self.d);
        let by_columns: Vec<f32> = (0..n * d).map(|k| self.at(k % n, k / n) as f32).collect();
        let stored = || (0..n * d).filter(|&k| self.entries[k] != 0.0);
        let (indices, values): (Vec<u32>, Vec<f64>) =
            stored().map(|k| ((k % d) as u32, self.entries[k])).unzip();
        let starts: Vec<usize> = (0..=n).map(|i| stored().filter(|k| k / d < i).count()).collect();
        let pattern = Pattern::check(&starts, &indices, values.len(), (n, d)).unwrap();
        assert!(Pattern::is_canonical(&starts, &indices, indices.len(), (n, d)).unwrap());
        check(&Dense::new(&self.entries[..], n, d, true));
        check(&Dense::new(by_columns, n, d, false));
        check(&Csr::new(pattern, values));
        check(&self.as_frame());
    }
}

fn assert_close(found: f64, expected: f64) {
    assert!(
        (found - expected).abs() <= 1e-10 * (1.0 + expected.abs()),
        "{found} is not {expected}"
    );
}

fn weights(n: usize) -> Vec<f64> {
    (0..n).map(|i| ((i + 1) % 4) as f64).collect()
}

/// Checks X w and X' (X w), where `at` gives the entries that `design` should hold.
fn check_products(design: &dyn Design, count: usize, at: impl Fn(usize, usize) -> f64) {
    let (n, d, monitor) = (design.n_rows(), design.n_columns(), Monitor::default());
    let coefs: Vec<Vec<f64>> =
        (0..count).map(|k| (0..d).map(|j| ((j + 7 * k) as f64).cos()).collect()).collect();
    let batch = Batch::of(coefs.iter().map(Vec::as_slice)).unwrap();
    let mut z = vec![0.0; n * batch.lanes];
    predict(design, None, &batch, &mut z, &monitor).unwrap();
    let sweep = Sweep {
        forward: design,
        inputs: &[&batch],
        backward: design,
        weights: &vec![1.0; n],
        centring: Centring(None),
        monitor: &monitor,
    };
    let (product, _) = sweep.run(&mut [], |_, _: &mut ()| ()).unwrap();
    for (lane, w) in coefs.iter().enumerate() {
        let expected: Vec<f64> = (0..n).map(|i| (0..d).map(|j| at(i, j) * w[j]).sum()).collect();
        (0..n).for_each(|i| assert_close(z[i * batch.lanes + lane], expected[i]));
        (0..d).for_each(|j| {
            assert_close(product.get(lane, j), (0..n).map(|i| at(i, j) * expected[i]).sum())
        });
    }
}

proptest! {
    #![proptest_config(crate::seeded_cases())]

    #[test]
    fn products_of_the_whole_and_of_parts(table in tables(), count in 1..=LANES) {
        let rows: Vec<usize> = (0..table.n).rev().step_by(2).collect();
        let columns: Vec<usize> = (0..table.d).rev().step_by(3).collect();
        table.each_layout(|design| {
            check_products(design, count, |i, j| table.at(i, j));
            check_products(&*design.take_rows(&rows).unwrap(), count, |i, j| table.at(rows[i], j));
            if let Some(view) = design.view_rows(&rows) {
                check_products(&*view, count, |i, j| table.at(rows[i], j));
            }
            if let Some(narrow) = design.take_columns(&columns).unwrap() {
                check_products(&*narrow, count, |i, j| table.at(i, columns[j]));
            }
        });
    }

    #[test]
    fn gram_matrices_and_moments(table in tables(), known in 0..20usize) {
        let (weights, target): (_, Vec<f64>) = (weights(table.n), (0..table.n).map(|i| (i as f64).sin()).collect());
        let columns: Vec<usize> = (0..table.d).rev().step_by(2).collect();
        let from = if known < columns.len() { BORDER + known } else { 0 };
        table.each_layout(|design| {
            let all_centres = design.centres(&weights);
            let centres: Vec<f64> = columns.iter().map(|&j| all_centres[j]).collect();
            let request = GramRequest { columns: &columns, centres: &centres, weights: &weights, target: Some(&target), from };
            let found = gram(design, &request, &Monitor::default()).unwrap();
            let entry = |i: usize, k: usize| match k {
                0 => 1.0,
                1 => target[i],
                _ => table.at(i, columns[k - BORDER]) - centres[k - BORDER],
            };
            let expected = |a, b| (0..table.n).map(|i| weights[i] * entry(i, a) * entry(i, b)).sum();
            let width = request.width();
            assert_eq!(found.dim(), (width - from, width));
            found.indexed_iter().for_each(|((a, b), &found)| assert_close(found, expected(from + a, b)));
            let moments = column_moments(design, &weights, &all_centres).unwrap();
            for (&j, k) in columns.iter().zip(BORDER..) {
                assert_close(moments[j][0], expected(0, k));
                assert_close(moments[j][1], expected(k, k));
            }
        });
    }

    #[test]
    fn copies_along_a_diagonal(table in tables(), count in 1..=LANES, known in 0..9usize) {
        let (n, d, weights) = (table.n, table.d, weights(3 * table.n));
        let means: Vec<f64> = (0..d).map(|j| (j as f64).sin()).collect();
        let at = |i: usize, k: usize| match k % (d + 1) {
            _ if i / n != k / (d + 1) => 0.0,
            j if j == d => 1.0,
            j => table.at(i % n, j) - means[j],
        };
        let columns: Vec<usize> = (0..3 * (d + 1)).filter(|k| (k % (d + 1)) % 3 == 0).collect();
        let from = if known < columns.len() { BORDER + known } else { 0 };
        table.each_layout(|design| {
            let whole = Repeated::new(design, (means.clone(), design.centres(&vec![1.0; n])), 3);
            check_products(&whole, count, at);
            check_products(&*whole.take_rows(&[3 * n - 1, 0]).unwrap(), count, |i, k| at([3 * n - 1, 0][i], k));
            if let Some(narrow) = whole.take_columns(&columns).unwrap() {
                check_products(&*narrow, count, |i, k| at(i, columns[k]));
            }
            let zeros = vec![0.0; whole.n_columns()];
            let request = GramRequest { columns: &columns, centres: &zeros[..columns.len()], weights: &weights, target: None, from };
            let entry = |i: usize, k: usize| if k < BORDER { f64::from(k == 0) } else { at(i, columns[k - BORDER]) };
            let expected = |a, b| (0..3 * n).map(|i| weights[i] * entry(i, a) * entry(i, b)).sum();
            let found = gram(&whole, &request, &Monitor::default()).unwrap();
            found.indexed_iter().for_each(|((a, b), &found)| assert_close(found, expected(from + a, b)));
            let (moments, by_column) = (column_moments(&whole, &weights, &zeros).unwrap(), whole.columns().unwrap());
            for (&j, k) in columns.iter().zip(BORDER..) {
                let mut r = vec![0.0; 3 * n];
                by_column.add_weighted(j, 1.0, &weights, &mut r);
                assert_close(moments[j][0], expected(0, k));
                [moments[j][1], by_column.dot(j, &r)].into_iter().for_each(|own| assert_close(own, expected(k, k)));
            }
        });
    }

    #[test]
    fn access_by_column(table in tables()) {
        let (weights, j) = (weights(table.n), table.d / 2);
        table.each_layout(|design| {
            let (columns, mut r) = (design.columns().unwrap(), vec![1.0; table.n]);
            columns.add_weighted(j, 0.5, &weights, &mut r);
            let expected = (0..table.n).map(|i| table.at(i, 0) * (1.0 + 0.5 * weights[i] * table.at(i, j))).sum();
            assert_close(columns.dot(0, &r), expected);
        });
    }
}

use proptest::prelude::*;

use super::*;
use crate::design::{BORDER, Dense};
use crate::objective::Outputs;

const WIDTH: usize = 11;

/// Entry, duration, event, stratum, weight and columns. Few distinct values make ties and idle rows.
type Row = (u8, u8, bool, u32, u8, [f64; WIDTH]);

fn rows() -> impl Strategy<Value = Vec<Row>> {
    let row = (0..12u8, 1..9u8, any::<bool>(), 0..2u32, 0..4u8, prop::array::uniform(-1.0..1.0));
    let has_event = |rows: &Vec<Row>| rows.iter().any(|row| row.2 && row.4 > 0);
    prop::collection::vec(row, 1..300).prop_filter("an event", has_event)
}

/// Minus the log partial likelihood, from its definition.
fn by_definition(rows: &[Row], z: &[f64], ties: Ties) -> f64 {
    let mut loss = 0.0;
    for (i, own) in rows.iter().enumerate().filter(|(_, row)| row.2 && row.4 > 0) {
        let time = own.0 + own.1;
        let is_at_risk =
            |row: &Row| row.3 == own.3 && row.4 > 0 && row.0 < time && time <= row.0 + row.1;
        let fails = |row: &Row| is_at_risk(row) && row.2 && row.0 + row.1 == time;
        let count = |rows: &[Row]| rows.iter().filter(|row| fails(row)).count() as f64;
        let gone = if ties == Ties::Efron { count(&rows[..i]) / count(rows) } else { 0.0 };
        let at_risk = rows.iter().zip(z).filter(|(row, _)| is_at_risk(row));
        let level = at_risk.clone().map(|own| *own.1).fold(f64::MIN, f64::max);
        let risk = |(row, z): (&Row, &f64)| {
            f64::from(row.4) * (z - level).exp() * (1.0 - gone * f64::from(fails(row)))
        };
        let weight: f64 = rows.iter().filter(|row| fails(row)).map(|row| f64::from(row.4)).sum();
        loss += weight / count(rows) * (at_risk.map(risk).sum::<f64>().ln() + level)
            - f64::from(own.4) * z[i];
    }
    loss
}

fn with_sums(rows: &[Row], ties: Ties, row_major: bool, check: impl FnOnce(&mut CoxSums)) {
    let each = |value: fn(&Row) -> u8| Vec::from_iter(rows.iter().map(|row| f64::from(value(row))));
    let (entries, times, weights) =
        (each(|row| row.0), each(|row| row.0 + row.1), each(|row| row.4));
    let (events, strata): (Vec<bool>, Vec<u32>) = rows.iter().map(|row| (row.2, row.3)).unzip();
    let timeline = Timeline::new((&times, &events), Some(&entries), Some(&strata), ties).unwrap();
    let values: Vec<f64> = match row_major {
        true => rows.iter().flat_map(|row| row.5).collect(),
        false => (0..WIDTH).flat_map(|j| rows.iter().map(move |row| row.5[j])).collect(),
    };
    let (loss, monitor) =
        (crate::losses::by_name("poisson", &Default::default()), Monitor::default());
    let data = Data {
        design: &Dense::new(values, rows.len(), WIDTH, row_major),
        loss: &*loss.unwrap(),
        targets: &times,
        weights: &weights,
        offsets: None,
        intercept: false,
        outputs: Outputs::One,
        timeline: Some(&timeline),
    };
    check(&mut CoxSums::new(data, &timeline, &monitor).unwrap());
}

fn assert_close(found: f64, expected: f64, slack: f64) {
    assert!((found - expected).abs() <= slack * (1.0 + expected.abs()), "{found} for {expected}");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, ..crate::seeded_cases() })]

    #[test]
    fn sums_follow_the_definition(
        rows in rows(),
        (is_efron, row_major) in any::<(bool, bool)>(),
        size in prop::sample::select(vec![0.5, 20.0, 800.0]),
    ) {
        let ties = if is_efron { Ties::Efron } else { Ties::Breslow };
        let at = |step: f64| {
            let coef = (0..WIDTH).map(|j| size * (j as f64).cos() + step * f64::from(j == 9));
            Point { coef: coef.collect(), intercept: 0.0 }
        };
        let (points, step) = ([0.0, 1e-4, -1e-4].map(at), 2e-4);
        with_sums(&rows, ties, row_major, |sums| {
            let z = Vec::from_iter(rows.iter().map(|row| crate::kernels::dot(&row.5, &points[0].coef)));
            let alone = sums.evaluate(&[&points[0]], 0).unwrap().remove(0);
            let [own, ahead, back] = &sums.evaluate(&points.each_ref(), 0).unwrap()[..] else { panic!() };
            assert_close(own.loss - sums.sets.saturated(), by_definition(&rows, &z, ties), 1e-11);
            assert_close(alone.loss, own.loss, 1e-11);
            assert_close(alone.gradient.coef[9], (ahead.loss - back.loss) / step, 1e-5);

            sums.move_to(&points[0]).unwrap();
            let hessian = sums.hessian().unwrap();
            for known in [0, 2] {
                let grams = [sums.gram_by_walk(hessian, known), sums.gram_by_products(hessian, known)];
                for (gram, _) in grams.map(Result::unwrap) {
                    let row = gram.row(BORDER + 9 - GramRows::first(known));
                    for j in 0..=9 {
                        let change = (ahead.gradient.coef[j] - back.gradient.coef[j]) / step;
                        assert_close(row[BORDER + j], change, 1e-6);
                    }
                }
            }
        });
    }
}

#[test]
fn late_entry_takes_at_most_n_log_n_joins() {
    let n = 100_000u32;
    let times = Vec::from_iter((0..n).map(|i| f64::from(i + 1)));
    let entries = Vec::from_iter(times.iter().map(|t| t * (t * 0.618_033_988_749_895).fract()));
    let timeline =
        Timeline::new((&times, &vec![true; times.len()]), Some(&entries), None, Ties::Efron);
    let sets = RiskSets::new(&timeline.unwrap(), &vec![1.0; times.len()]).unwrap();
    assert!(sets.joins.len() < times.len() * n.ilog2() as usize, "{}", sets.joins.len());
}

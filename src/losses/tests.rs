//! Properties that every registered loss must have.

use proptest::prelude::*;

use super::*;

const LINKS: [&str; 3] = ["logit", "probit", "cloglog"];

fn losses() -> Vec<(&'static str, Arc<dyn Loss>)> {
    let typical = REGISTRY.iter().map(|&(name, typical, _)| {
        let parameters = typical.iter().map(|&(key, value)| (key.into(), value)).collect();
        (name, by_name(name, &parameters).unwrap())
    });
    let labels = Parameters::from([("labels".into(), 1.0)]);
    typical.chain(LINKS.map(|name| (name, by_name(name, &labels).unwrap()))).collect()
}

fn target(name: &str, loss: &dyn Loss, count: u8) -> f64 {
    match loss.classifies() {
        true => f64::from(count % 2) * 2.0 - 1.0,
        false if LINKS.contains(&name) => f64::from(count) / 5.0,
        false => f64::from(count.max(u8::from(name == "gamma"))),
    }
}

fn inside(loss: &dyn Loss, z: f64) -> f64 {
    let constrained = loss.has_domain_constraint();
    if constrained { z.abs() + 0.1 } else { z }
}

fn derivatives(loss: &dyn Loss, y: f64, z: f64) -> [f64; 3] {
    let (mut value, mut slope, mut curvature) = ([0.0], [z], [0.0]);
    loss.derivatives(&[y], &mut slope, &mut value, &mut curvature);
    [value[0], slope[0], curvature[0]]
}

proptest! {
    #![proptest_config(crate::seeded_cases())]

    #[test]
    fn derivatives_match_finite_differences(count in 0..6u8, z in -6.0..6.0f64) {
        for (name, loss) in losses() {
            let (y, z) = (target(name, &*loss, count), inside(&*loss, z));
            let [below, at, above] = [-1e-5, 0.0, 1e-5].map(|step| derivatives(&*loss, y, z + step));
            prop_assert!(at[0] >= 0.0, "{name}");
            for order in 0..2 {
                let difference = (above[order] - below[order]) / 2e-5;
                prop_assert!((difference - at[order + 1]).abs() < 1e-6 * (1.0 + difference.abs()), "{name}");
            }
        }
    }

    /// At the dual point l'(other), the gap is the height of l(z) over the tangent at `other`.
    #[test]
    fn the_fenchel_young_gap_is_a_bregman_distance(count in 0..6u8, z in -6.0..6.0f64, other in -6.0..6.0f64, near: bool) {
        for (name, loss) in losses() {
            let (y, z) = (target(name, &*loss, count), inside(&*loss, z));
            let other = if near { z + 1e-4 * other } else { inside(&*loss, other) };
            let (at, [base, slope, _]) = (derivatives(&*loss, y, z)[0], derivatives(&*loss, y, other));
            let (mut value, mut dual, mut gap) = ([z], [slope], [0.0]);
            loss.fenchel(&[y], &mut value, &mut dual, &mut gap);
            prop_assert_eq!((value[0], dual[0]), (at, slope), "{}", name);
            let excess = gap[0] - (at - base - slope * (z - other));
            prop_assert!(if near || loss.has_exact_gap() { excess.abs() < 1e-10 } else { excess > -1e-10 }, "{name}");
        }
    }

    #[test]
    fn a_dual_step_ends_on_a_tangent(count in 0..6u8, z in -6.0..6.0f64, dual in -1.0..1.0f64, step_size in 0.01..30.0f64) {
        for (name, loss) in losses() {
            let y = target(name, &*loss, count);
            let t = loss.dual_step(y, z, dual, step_size);
            let end = z - step_size * (t - dual);
            let [below, above] = [-1e-5, 1e-5].map(|step| derivatives(&*loss, y, end + step));
            prop_assert!((below[0].is_infinite() || below[1] <= t + 1e-6) && t - 1e-6 <= above[1], "{name}");
        }
    }

    #[test]
    fn extreme_predictions_stay_finite(count in 0..6u8, z in -1e6..1e6f64) {
        for (name, loss) in losses() {
            let found = derivatives(&*loss, target(name, &*loss, count), inside(&*loss, z));
            prop_assert!(found.iter().all(|x| x.is_finite()) && found[0] >= 0.0, "{name}");
        }
    }

    /// It has no conjugate, so its gap is the default estimate.
    #[test]
    fn the_heavy_tail_has_its_derivatives_and_a_gap_of_second_order(sign in -1..=1i8, z in -6.0..6.0f64) {
        let y = f64::from(sign);
        let [below, at, above] = [-1e-5, 0.0, 1e-5].map(|step| derivatives(&HeavyTail, y, z + step));
        for order in 0..2 {
            prop_assert!(((above[order] - below[order]) / 2e-5 - at[order + 1]).abs() < 1e-6);
        }
        let mut gap = [0.0];
        Blocks::fenchel(&HeavyTail, &[y], &mut [z], &mut [above[1]], &mut gap);
        prop_assert!((gap[0] / (0.5e-10 * at[2]) - 1.0).abs() < 1e-3);
    }

    /// l' is linear in y, so the expected l'' is l'' at the mean.
    #[test]
    fn the_information_is_the_curvature_at_the_mean(count in 0..6u8, z in -6.0..2.0f64) {
        for (name, loss) in losses().into_iter().filter(|own| !own.1.is_kinked() || own.1.has_domain_constraint()) {
            let (y, z) = (target(name, &*loss, count), inside(&*loss, z));
            let is_family = loss.has_domain_constraint() || loss.pieces().is_none() && name != "logistic";
            let expected = derivatives(&*loss, if is_family { loss.link().inverse(z) } else { y }, z)[2];
            let mut found = [z];
            loss.information(&[y], &mut found);
            prop_assert!((found[0] - expected).abs() <= 1e-6 * expected, "{name}");
        }
    }

    #[test]
    fn far_gaps_are_bounds(count in 0..6u8, z in -60.0..60.0f64, other in -30.0..5.0f64, stretch in 0..3) {
        for (name, loss) in losses().into_iter().filter(|own| LINKS.contains(&own.0) || own.0 == "negative_binomial") {
            let (y, z) = (target(name, &*loss, count), z * 10f64.powi(stretch));
            let (at, [base, slope, _]) = (derivatives(&*loss, y, z)[0], derivatives(&*loss, y, other));
            let mut gap = [0.0];
            loss.fenchel(&[y], &mut [z], &mut [slope], &mut gap);
            let exact = at - base - slope * (z - other);
            prop_assert!(gap[0].is_finite() && gap[0] >= exact - 1e-10 * (1.0 + exact), "{name}");
        }
    }

    #[test]
    fn the_link_inverts_the_mean(z in -6.0..6.0f64) {
        for (name, loss) in losses() {
            // These two means come within rounding of their limits far sooner.
            let z = if matches!(name, "probit" | "cloglog") { z / 3.0 } else { z };
            prop_assert!((loss.link().apply(loss.link().inverse(z)) - z).abs() < 1e-10, "{name}");
        }
    }
}

/// The values are from Laplace's continued fraction and Taylor's series, in 120 digits.
#[test]
fn the_normal_hazard_keeps_its_digits() {
    let known = [
        (0.0, 0.7978845608028654),
        (0.5, 0.6410777703680645),
        (2.0, 0.37321553282284087),
        (7.0, 0.13754561322650327),
        (30.0, 0.03325966743367704),
        (1000.0, 0.00099999800001),
    ];
    for (x, expected) in known {
        let found = vectorised!(simd => probit::hazard_above(splat(simd, x))[0]);
        assert!((found / expected - 1.0).abs() < 2e-15, "{x}");
    }
}

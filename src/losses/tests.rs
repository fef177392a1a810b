//! Properties that every registered loss must have.

use proptest::prelude::*;

use super::*;

fn target(loss: &dyn Loss, count: u8) -> f64 {
    if !loss.classifies() { f64::from(count) } else { f64::from(count % 2) * 2.0 - 1.0 }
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
        for &(name, loss) in REGISTRY {
            let [below, at, above] = [-1e-5, 0.0, 1e-5].map(|step| derivatives(loss, target(loss, count), z + step));
            prop_assert!(at[0] >= 0.0, "{name}");
            for order in 0..2 {
                let difference = (above[order] - below[order]) / 2e-5;
                prop_assert!((difference - at[order + 1]).abs() < 1e-6 * (1.0 + difference.abs()), "{name}");
            }
        }
    }

    /// At the dual point l'(other), the gap is the height of l(z) over the tangent at `other`.
    #[test]
    fn the_fenchel_young_gap_is_a_bregman_distance(count in 0..6u8, z in -6.0..6.0f64, other in -6.0..6.0f64) {
        for &(name, loss) in REGISTRY {
            let y = target(loss, count);
            let (at, [base, slope, _]) = (derivatives(loss, y, z)[0], derivatives(loss, y, other));
            let (mut value, mut dual, mut gap) = ([z], [slope], [0.0]);
            loss.fenchel(&[y], &mut value, &mut dual, &mut gap);
            prop_assert_eq!((value[0], dual[0]), (at, slope), "{}", name);
            prop_assert!((gap[0] - (at - base - slope * (z - other))).abs() < 1e-10, "{name}");
        }
    }

    #[test]
    fn extreme_predictions_stay_finite(count in 0..6u8, z in -1e6..1e6f64) {
        for &(name, loss) in REGISTRY {
            let found = derivatives(loss, target(loss, count), z);
            prop_assert!(found.iter().all(|x| x.is_finite()) && found[0] >= 0.0, "{name}");
        }
    }

    #[test]
    fn the_link_inverts_the_mean(z in -6.0..6.0f64) {
        for &(name, loss) in REGISTRY {
            prop_assert!((loss.link(loss.mean(z)) - z).abs() < 1e-10, "{name}");
        }
    }
}

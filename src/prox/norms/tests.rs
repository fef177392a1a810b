//! Properties that every registered norm must have.

use proptest::prelude::*;

use super::*;
use crate::kernels::dot;

fn norms() -> impl Iterator<Item = (&'static str, Arc<dyn Norm>)> {
    REGISTRY.iter().map(|&(name, parameters, build)| (name, build(parameters)))
}

proptest! {
    #![proptest_config(crate::seeded_cases())]

    /// u is the prox of v if v - u is in the dual ball, and attains the value at u.
    #[test]
    fn the_prox_meets_its_optimality_conditions(v: [i8; 6], strength in 0.01..3.0f64) {
        for (name, norm) in norms() {
            let mut u = v.map(|x| f64::from(x) / 30.0);
            let mut pull = u;
            norm.prox(&mut u, strength);
            pull.iter_mut().zip(u).for_each(|(pull, u)| *pull -= u);
            let (attained, level) = (dot(&pull, &u), norm.level());
            prop_assert!((attained - strength * norm.value(&u)).abs() < 1e-10, "{name}");
            if level != Level::Penalised {
                prop_assert!(mean(if level == Level::Free { &pull } else { &u }).abs() < 1e-12, "{name}");
                centre(&mut pull);
            }
            norm.dual_norms(&mut pull);
            let dual = pull.into_iter().fold(0.0, f64::max);
            prop_assert!(dual < strength + 1e-10 && (attained < 1e-9 || dual > strength - 1e-9), "{name}");
        }
    }

    #[test]
    fn the_tangents_give_the_derivative(v in prop::array::uniform6(-4.0..4.0f64), along in prop::array::uniform6(-1.0..1.0f64), strength in 0.01..1.0f64) {
        for (name, norm) in norms().filter(|norm| norm.0 != "nuclear") {
            let [at, beside] = [0.0, 1e-8].map(|step| {
                let mut u: [f64; 6] = std::array::from_fn(|j| v[j] + step * along[j]);
                norm.prox(&mut u, strength);
                u
            });
            let mut derivative = [0.0; 6];
            norm.prox_jacobian(&at, strength, &mut |column| {
                let share: f64 = column.iter().map(|&(j, x)| x * along[j]).sum();
                column.iter().for_each(|&(j, x)| derivative[j] += share * x);
            });
            prop_assert!((0..6).all(|j| ((beside[j] - at[j]) / 1e-8 - derivative[j]).abs() < 1e-5), "{name}");
        }
    }
}

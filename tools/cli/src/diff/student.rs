//! Student's t distribution.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2};

/// The value that Student's t exceeds with this chance.
pub fn t_beyond(chance: f64, freedom: usize) -> f64 {
    let freedom = freedom.clamp(1, 200);
    // The chance that |t| is within `sqrt(freedom) * tan(angle)`, which is a finite series.
    let within = |angle: f64| {
        let (sin, cos, is_odd) = (angle.sin(), angle.cos(), freedom % 2);
        let (mut term, mut sum) = (cos.powi(is_odd as i32), 0.0);
        for power in (is_odd..freedom - 1).step_by(2) {
            sum += term;
            term *= cos * cos * (power + 1) as f64 / (power + 2) as f64;
        }
        if is_odd == 1 { FRAC_2_PI * (angle + sin * sum) } else { sin * sum }
    };
    let (mut low, mut high) = (0.0, FRAC_PI_2);
    for _ in 0..50 {
        let middle = f64::midpoint(low, high);
        if within(middle) < 1.0 - 2.0 * chance {
            low = middle;
        } else {
            high = middle;
        }
    }
    (freedom as f64).sqrt() * low.tan()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn t_is_as_in_the_tables() {
        for (chance, freedom, t) in [
            (0.025, 1, 12.706),
            (0.025, 2, 4.303),
            (0.05, 5, 2.015),
            (0.005, 10, 3.169),
            (0.025, 120, 1.980),
        ] {
            assert!((t_beyond(chance, freedom) - t).abs() < 0.001, "{chance} {freedom}");
        }
    }
}

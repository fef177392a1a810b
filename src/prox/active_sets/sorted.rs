//! The active set of the sorted L1 norm: clusters of one magnitude, in falling order, and then the zeros.

use super::{ActiveSet, Kink, RELEASE, are_tied, first_to_close, largest, spread};
use crate::prox::norms::TakeColumn;

/// Entries and their signs.
type Cluster = Vec<(usize, f64)>;

pub struct Sorted {
    weights: Vec<f64>,
    clusters: Vec<Cluster>,
    zeros: Cluster,
}

impl Sorted {
    /// `weights` include the strength.
    pub fn new(v: &mut [f64], weights: Vec<f64>) -> Self {
        let (mut ranked, zeros): (Cluster, Cluster) =
            (0..v.len()).map(|j| (j, v[j].signum())).partition(|&(j, _)| v[j] != 0.0);
        ranked.sort_by(|a, b| v[b.0].abs().total_cmp(&v[a.0].abs()));
        let tied = ranked.chunk_by(|a, b| are_tied(v[a.0].abs(), v[b.0].abs()));
        let clusters: Vec<Cluster> = tied.map(<[_]>::to_vec).collect();
        clusters.iter().for_each(|cluster| set_magnitude(cluster, v[cluster[0].0].abs(), v));
        Self { weights, clusters, zeros }
    }

    /// A cluster's magnitude, or its rate of change; 0 past the last.
    fn magnitude(&self, index: usize, v: &[f64]) -> f64 {
        self.clusters.get(index).map_or(0.0, |cluster| cluster[0].1 * v[cluster[0].0])
    }
}

fn set_magnitude(cluster: &Cluster, magnitude: f64, v: &mut [f64]) {
    cluster.iter().for_each(|&(j, sign)| v[j] = sign * magnitude + 0.0);
}

/// Sorts a cluster by falling subgradient. Returns how many of the first, up to `most`, are furthest beyond
/// their weights; 0 if none do.
fn leaders(cluster: &mut Cluster, most: usize, weights: &[f64], subgradient: &[f64]) -> usize {
    cluster.sort_by(|a, b| (b.1 * subgradient[b.0]).total_cmp(&(a.1 * subgradient[a.0])));
    let (mut excess, mut best) = (0.0, (0.0, 0));
    for (k, (&(j, sign), weight)) in cluster[..most].iter().zip(weights).enumerate() {
        excess += sign * subgradient[j] - RELEASE * weight;
        best = if excess > best.0 { (excess, k + 1) } else { best };
    }
    best.1
}

impl ActiveSet for Sorted {
    fn directions(&self, _: &[f64], take: TakeColumn) {
        self.clusters.iter().for_each(|cluster| take(cluster));
    }

    fn project(&self, _: &[f64], sizes: &[f64], subgradient: &mut [f64]) {
        let mut weights = self.weights.iter();
        for cluster in &self.clusters {
            let total = weights.by_ref().take(cluster.len()).sum();
            spread(cluster.iter().copied(), total, sizes, subgradient);
        }
    }

    fn first_kink(&self, v: &[f64], step: &[f64]) -> Option<Kink> {
        let above_next = |k: usize, v: &[f64]| self.magnitude(k, v) - self.magnitude(k + 1, v);
        first_to_close((0..self.clusters.len()).map(|k| (k, above_next(k, v), above_next(k, step))))
    }

    fn bind(&mut self, kink: usize, v: &mut [f64], sizes: &[f64]) {
        let cluster = self.clusters.remove(kink);
        let Some(next) = self.clusters.get_mut(kink) else {
            set_magnitude(&cluster, 0.0, v);
            return self.zeros.extend(cluster);
        };
        next.extend(cluster);
        set_magnitude(next, v[largest(next.iter().map(|entry| entry.0), sizes)].abs(), v);
    }

    fn release(&mut self, subgradient: &[f64]) -> bool {
        let (count, mut weights) = (self.clusters.len(), &self.weights[..]);
        for mut cluster in std::mem::take(&mut self.clusters) {
            let len = cluster.len();
            let first = leaders(&mut cluster, len - 1, weights, subgradient);
            self.clusters.extend((first > 0).then(|| cluster.drain(..first).collect()));
            self.clusters.push(cluster);
            weights = &weights[len..];
        }
        self.zeros.iter_mut().for_each(|(j, sign)| *sign = subgradient[*j].signum());
        let len = self.zeros.len();
        let first = leaders(&mut self.zeros, len, weights, subgradient);
        self.clusters.extend((first > 0).then(|| self.zeros.drain(..first).collect()));
        self.clusters.len() > count
    }
}

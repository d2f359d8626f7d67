//! The samples that a script has loaded.

use std::collections::BTreeMap;

use silverpack::series::{Histogram, Samples, Value};
use silverpack::{Labels, Selector};

use super::notation::{self, Point};
use crate::support::Contents;

#[derive(Default)]
pub struct Store(BTreeMap<Labels, BTreeMap<i64, Point>>);

/// One classic histogram at one time: `(le, count)` for each bucket, and the `_sum` and `_count` series.
#[derive(Default)]
struct Classic {
    buckets: Vec<(f64, f64)>,
    sum: f64,
    count: Option<f64>,
}

impl Store {
    /// With `also_native`, each classic histogram is loaded a second time as one with custom buckets.
    pub fn load(&mut self, step: i64, lines: &[&str], also_native: bool) {
        let mut classics = BTreeMap::<(Labels, i64), Classic>::new();
        for (labels, values) in lines.iter().map(|line| notation::series(line)) {
            let name = String::from_utf8(labels.as_ref().metric().into()).unwrap();
            let bound = str::from_utf8(&labels.as_ref().get("le")).unwrap().parse::<f64>().ok();
            let (family, part) = name.rsplit_once('_').unwrap_or_default();
            let others = labels.as_ref().iter().filter(|(name, _)| !matches!(&**name, b"le" | b"__name__"));
            let family = Labels::new(others.chain([(b"__name__".into(), family.as_bytes().into())])).unwrap();
            for (index, point) in notation::points(values).into_iter().enumerate() {
                let (time, Some(point)) = (index as i64 * step, point) else { continue };
                if let (Point::Float(value), true) = (&point, also_native) {
                    let classic = classics.entry((family.clone(), time)).or_default();
                    match (part, bound) {
                        ("bucket", Some(bound)) => classic.buckets.push((bound, *value)),
                        ("sum", _) => classic.sum = *value,
                        ("count", _) => classic.count = Some(*value),
                        _ => {}
                    }
                }
                self.0.entry(labels.clone()).or_default().insert(time, point);
            }
        }
        for ((labels, time), classic) in classics.into_iter().filter(|(_, classic)| !classic.buckets.is_empty()) {
            self.0.entry(labels).or_default().insert(time, Point::Histogram(classic.into_native()));
        }
    }

    /// Every series of the metrics that `selector` allows, so that the query still has to choose among them.
    pub fn contents(&self, selector: &Selector) -> Contents {
        let mut contents = Contents::new();
        for (labels, points) in self.0.iter().filter(|(labels, _)| selector.allows_metric(&labels.as_ref().metric())) {
            let samples: &mut Samples = contents.entry(labels.clone()).or_default();
            for (&time, point) in points {
                match point {
                    Point::Float(value) => samples.push(time, Value::Float(*value), 0),
                    Point::Histogram(histogram) => samples.push(time, Value::Histogram(histogram), 0),
                }
            }
        }
        contents
    }
}

impl Classic {
    fn into_native(mut self) -> Histogram {
        self.buckets.sort_by(|a, b| a.0.total_cmp(&b.0));
        self.buckets.dedup_by_key(|bucket| bucket.0);
        let count = self.count.unwrap_or(self.buckets[self.buckets.len() - 1].1);
        self.buckets.retain(|bucket| bucket.0 != f64::INFINITY);
        let cumulative: Vec<_> =
            [0.0].into_iter().chain(self.buckets.iter().map(|bucket| bucket.1)).chain([count]).collect();
        Histogram {
            is_float: true,
            schema: Histogram::CUSTOM_SCHEMA,
            count: count.to_bits(),
            sum: self.sum,
            positive: notation::buckets((0..).zip(cumulative.windows(2).map(|pair| pair[1] - pair[0]))),
            custom_bounds: self.buckets.iter().map(|bucket| bucket.0).collect(),
            ..Histogram::default()
        }
    }
}

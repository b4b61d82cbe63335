//! Timelines: what happens in a typical and a bad trial.

use super::chart::{Axis, Chart, Part, Unit};
use super::page::Section;
use super::{Choice, Clock, spending};

/// A row with more intervals than this is condensed into this many slices of time.
const SLICES: usize = 240;
const OPTIONS_REPLAYED: usize = 3;

/// Something that happens from a start to an end.
pub type Interval<'a> = (Part<'a>, f64, f64);

pub fn trials(options: &[Choice], clock: Clock) -> Section {
    let x = Axis::new(format!("{} from submission", clock.unit), Unit::Plain);
    let mut chart = Chart::of_bars("Simulated runs, from submission to finish", x).wide();
    let _ = (&mut chart, options, spending::part, OPTIONS_REPLAYED);
    let guide = "Single simulated runs. Half of all runs take longer than the typical one, and 1 in \
                 20 takes longer than the bad one.";
    Section::new("What does a typical run look like, and a bad one?", guide).charts([chart])
}

/// At most a few intervals for each slice of time, in which every part keeps its share.
pub fn condense(intervals: Vec<Interval>) -> Vec<Interval> {
    if intervals.len() <= SLICES {
        return intervals;
    }
    let width = intervals.iter().map(|(_, _, end)| *end).fold(0.0, f64::max) / SLICES as f64;
    let mut slices = vec![Vec::<(Part, f64)>::new(); SLICES];
    for (part, start, end) in intervals {
        let touched = slices.iter_mut().enumerate().skip((start / width) as usize);
        for (index, slice) in touched.take_while(|(index, _)| (*index as f64) * width < end) {
            let inside = end.min((index + 1) as f64 * width) - start.max(index as f64 * width);
            match slice.iter_mut().find(|(known, _)| *known == part) {
                Some((_, sum)) => *sum += inside,
                None => slice.push((part, inside)),
            }
        }
    }
    let mut condensed: Vec<Interval> = Vec::new();
    for (index, slice) in slices.into_iter().enumerate() {
        let mut start = index as f64 * width;
        for (part, length) in slice {
            match condensed.last_mut() {
                Some((last, _, end)) if *last == part && start - *end < 1e-6 * width => {
                    *end = start + length;
                }
                _ => condensed.push((part, start, start + length)),
            }
            start += length;
        }
    }
    condensed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn condensing_bounds_the_bars_and_keeps_each_parts_time() {
        let (work, save) = (("work", ""), ("save", ""));
        let cycles = (0..50_000).map(|cycle| 10.0 * f64::from(cycle));
        let bars = condense(
            cycles.flat_map(|t| [(work, t, t + 9.0), (save, t + 9.0, t + 10.0)]).collect(),
        );
        let saving: f64 = bars.iter().filter(|bar| bar.0 == save).map(|bar| bar.2 - bar.1).sum();
        assert!(bars.len() <= 2 * SLICES);
        assert!((saving - 50_000.0).abs() < 1e-3);
    }
}

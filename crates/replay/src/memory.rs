//! Whether the buffers of a run fit where its ranks are.

use std::collections::BTreeMap;

use ranklens_comm::Place;
use ranklens_model::units::format_bytes;

/// The share of the free memory that buffers may take. The rest is for the libraries and the program.
const USABLE: f64 = 0.9;

/// A host or a GPU that has too little memory.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("the buffers need {} on {place}, where {} can be used", format_bytes(*needed as u64), format_bytes(*usable as u64))]
pub struct Shortfall {
    place: String,
    needed: f64,
    usable: f64,
}

impl Shortfall {
    /// The worst shortfall, given the bytes that each rank needs.
    pub(crate) fn find(places: &[Place], needs: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut pools = BTreeMap::new();
        for (place, need) in places.iter().zip(needs) {
            let Some(free) = place.free_memory else { continue };
            let (needed, usable) = pools.entry((&place.host, &place.bus_id)).or_insert((0.0, f64::MAX));
            (*needed, *usable) = (*needed + need, usable.min(free as f64 * USABLE));
        }
        let shortfalls = pools.into_iter().filter(|(_, (needed, usable))| needed > usable);
        let shortfalls = shortfalls.map(|((host, gpu), (needed, usable))| {
            let place = gpu.as_ref().map_or_else(|| host.clone(), |gpu| format!("GPU {gpu} of {host}"));
            Self { place, needed, usable }
        });
        shortfalls.min_by(|left, right| left.share_that_fits().total_cmp(&right.share_that_fits()))
    }

    /// What share of the buffers would fit.
    pub(crate) fn share_that_fits(&self) -> f64 {
        self.usable / self.needed
    }
}

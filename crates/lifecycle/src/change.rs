//! What a scale set remembers of a change from its first try to its end, so that trying again costs nothing.

/// For how many seconds an apply counts as running after its last word.
const TERM: u64 = 20 * 60;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OpenChange {
    /// Shared by the snapshots of all tries, which count as one.
    pub id: String,
    /// How many VMs the scale set has without its surge, and the most that the change may have added to them.
    pub size: usize,
    pub surge: usize,
    /// Until when, in seconds since 1970, an apply counts as running. One that ends in good order clears it.
    pub until: u64,
    /// When the latest try began.
    pub began: Option<u64>,
    /// The change is no apply's. One that begins takes it over, and forgets this.
    pub replaces: Option<Replaced>,
}

/// The one node that a person has asked to have replaced.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Replaced {
    pub name: String,
    /// Its replacement may get the same name.
    pub vm_id: String,
    /// The scale set's mark of convergence, which it gets back afterwards.
    pub converged: Option<String>,
}

impl OpenChange {
    /// For a try that begins `now`. It keeps the id of the `earlier` one, and else takes that of this `run`.
    pub fn begin(earlier: Option<&Self>, run: &str, size: usize, surge: usize, now: u64) -> Self {
        let id = earlier.map_or(run, |earlier| &earlier.id).to_owned();
        let surge = surge.max(earlier.map_or(0, |earlier| earlier.surge));
        Self { id, size, surge, until: now + TERM, began: Some(now), replaces: None }
    }

    /// How many of `count` VMs are not the surge of an `earlier` try. Beyond that surge, the autoscaler has added them.
    pub fn size_of(earlier: Option<&Self>, count: usize) -> usize {
        earlier.map_or(count, |earlier| count.saturating_sub(earlier.surge).max(earlier.size).min(count))
    }

    pub fn is_running(&self, now: u64) -> bool {
        now < self.until
    }

    /// With a new term, if the present one might not outlast a step that takes so many `seconds`.
    pub fn renewed(&self, now: u64, seconds: u64) -> Option<Self> {
        let end = now + seconds;
        (!self.is_running(end + TERM / 2)).then(|| Self { until: end + TERM, ..self.clone() })
    }

    pub fn abandoned(&self) -> Self {
        Self { until: 0, ..self.clone() }
    }
}

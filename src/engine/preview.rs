//! What a plan learns from Azure about the nodes of one scale set, for the person who must sign it.

use lifecycle::Probe;
use lifecycle::forecast::Forecast;

use super::observe::{Fleet, Move};
use crate::spec::{Config, Edit};
use crate::stored::UserData;

#[derive(Default)]
pub struct NodePreview {
    pub forecast: Forecast,
    /// Which scale set the nodes end in.
    pub moves: Option<Move>,
    /// The version of the image that new nodes get.
    pub image_version: String,
    /// Some node has stopped reporting its health, and the forecast takes it for dead.
    pub is_upper_bound: bool,
    /// How many nodes will be given the health reporter.
    pub unreported: usize,
    /// What an apply that this state does not know of has set, and this one sets back.
    pub reverted: Vec<Edit>,
    /// The attributes that were set when the model was written, that an import cannot read, and that neither the state
    /// nor the configuration has. `None` if the model does not say.
    pub lost: Option<Vec<String>>,
}

impl NodePreview {
    /// For an update from `prior` to `planned` of a scale set that has this `fleet` and `stored` this user data.
    pub(super) fn new<C: Config>(
        prior: &C,
        planned: &C,
        stored: Option<&UserData>,
        fleet: &Fleet,
        auto_repair: bool,
    ) -> Self {
        let shown = prior.edits(planned);
        let built: Option<C> = stored.and_then(|stored| stored.config().ok());
        let mut reverted = built.map(|built| built.edits(&planned.public())).unwrap_or_default();
        // The state's count is the one that the refresh has seen.
        reverted.retain(|edit| edit.name != "node_count" && shown.iter().all(|shown| shown.path != edit.path));
        let known = [prior.withheld(), planned.withheld()].concat();
        let mut lost = stored.and_then(|stored| stored.withheld.clone());
        lost.iter_mut().for_each(|lost| lost.retain(|name| !known.contains(name)));
        let is_upper_bound = fleet.vms.iter().any(|vm| vm.is_doubted() && vm.probe == Probe::Silent);
        let installs = fleet.can_install_reporter(auto_repair);
        let unreported = fleet.vms.iter().filter(|vm| installs && vm.lacks_reporter()).count();
        Self { is_upper_bound, unreported, reverted, lost, ..Self::default() }
    }
}

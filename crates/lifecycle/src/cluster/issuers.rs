//! Which issuer the servers put into service account tokens, and which they accept.
//!
//! A token is shown to whichever server the load balancer picks, and lives on after its issuer has changed. So two rules
//! hold for every model that is written: each server accepts the issuer that the model signs with, and the model accepts
//! each issuer that has ever signed. RKE2's own is always accepted. Any other therefore takes two rolls.

/// The issuers of one model of the servers, by URL.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Issuers {
    /// `None` is RKE2's own.
    pub signing: Option<String>,
    /// It is to sign once every server accepts it.
    pub next: Option<String>,
    /// Those that have signed, and whose tokens pods may still hold.
    pub former: Vec<String>,
}

impl Issuers {
    /// The first model on the way to `wanted`, from the one that the servers were last `built` with, if they exist.
    pub fn toward(built: Option<&Self>, wanted: Option<&str>) -> Self {
        let wanted = wanted.map(str::to_owned);
        match built {
            None => Self { signing: wanted, ..Self::default() },
            Some(built) if wanted.is_none() || wanted == built.signing => built.signing_with(wanted),
            Some(built) => Self { next: wanted, ..built.clone() },
        }
    }

    /// The model that follows this one, once all servers are built from it.
    pub fn switched(&self) -> Self {
        self.signing_with(self.wanted().map(str::to_owned))
    }

    /// The one that signs in the end.
    pub fn wanted(&self) -> Option<&str> {
        self.next.as_deref().or(self.signing.as_deref())
    }

    /// Whether the servers need to be told of none.
    pub fn is_unused(&self) -> bool {
        *self == Self::default()
    }

    /// All that are accepted, each once, and first the one that signs. `own` is RKE2's.
    pub fn accepted<'a>(&'a self, own: &'a str) -> Vec<&'a str> {
        let mut all = vec![self.signing.as_deref().unwrap_or(own)];
        for issuer in [own].into_iter().chain(self.next.iter().chain(&self.former).map(String::as_str)) {
            if !all.contains(&issuer) {
                all.push(issuer);
            }
        }
        all
    }

    fn signing_with(&self, signing: Option<String>) -> Self {
        let earlier = self.former.iter().chain(&self.signing).filter(|issuer| Some(*issuer) != signing.as_ref());
        Self { former: earlier.cloned().collect(), next: None, signing }
    }
}

//! The sandbox's own commands. A scenario that runs live has none of them.

use serde_json::Value;

use crate::outcome::Outcome;
use crate::report::Report;
use crate::workspace::Workspace;

impl Workspace<'_> {
    #[track_caller]
    pub fn report(&self) -> Report {
        serde_json::from_str(&self.sandbox(&["report", "--json"]).stdout).expect("the report has another shape")
    }

    /// Turns on a fault, given with its argument as in `"fail-write 3"`. `"clear"` turns all of them off.
    #[track_caller]
    pub fn fault(&self, fault: &str) {
        self.sandbox(&["fault"].into_iter().chain(fault.splitn(2, ' ')).collect::<Vec<_>>());
    }

    /// Makes an ARM call as somebody else, and waits for its end. `body` may be null, and so may the reply. A path
    /// without a query gets the API version that suits its resource provider.
    #[track_caller]
    pub fn arm(&self, method: &str, path: &str, body: &Value) -> Value {
        let (path, text) = (with_api_version(path), body.to_string());
        let arguments = ["arm", method, &path, &text];
        let reply = self.sandbox(&arguments[..if body.is_null() { 3 } else { 4 }]);
        serde_json::from_str(&reply.stdout).unwrap_or_default()
    }

    #[track_caller]
    fn sandbox(&self, arguments: &[&str]) -> Outcome {
        assert!(!self.is_live(), "a scenario that is marked `live_too` needs the sandbox for {arguments:?}");
        self.command("rke2-sandbox").args(arguments).run().success()
    }
}

/// Gives a path without a query the API version that suits its resource provider.
pub fn with_api_version(path: &str) -> String {
    let namespace = path.to_lowercase().rsplit("/providers/").next().unwrap_or_default().to_owned();
    let version = match namespace.split('/').next().unwrap_or_default() {
        _ if path.contains('?') => return path.into(),
        "microsoft.compute" if namespace.contains("/disk") => "2024-03-02",
        "microsoft.compute" => "2024-07-01",
        "microsoft.network" => "2024-07-01",
        "microsoft.authorization" => "2022-04-01",
        "microsoft.containerregistry" => "2025-11-01",
        "microsoft.keyvault" => "2026-02-01",
        "microsoft.managedidentity" => "2024-11-30",
        "microsoft.storage" => "2024-01-01",
        _ => "2021-04-01",
    };
    format!("{path}?api-version={version}")
}

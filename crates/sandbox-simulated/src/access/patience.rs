//! How a node waits for a role, or for an outage to end.

use sandbox_nodes::client::Failure;

use crate::session::Session;

/// How long a role may take to arrive, in seconds.
pub const ROLE_DELAY: u64 = 600;

/// Tries again, for so many seconds, after each failure that can pass.
pub async fn patiently<T, Attempt: Future<Output = Result<T, Failure>>>(
    session: &Session,
    seconds: u64,
    attempt: impl Fn() -> Attempt,
) -> Result<T, Failure> {
    const PAUSE: u64 = 15;
    let can_pass = |failure: &Failure| match failure {
        Failure::Refused { status, message } => {
            let lasting = ["SecretDisabled", "ForbiddenByFirewall", "ForbiddenByConnection"];
            (status.is_server_error() || [403, 429].contains(&status.as_u16()))
                && !lasting.iter().any(|code| message.contains(code))
        }
        Failure::Unreachable(_) => false,
    };
    for _ in 0..seconds / PAUSE {
        match attempt().await {
            Err(failure) if can_pass(&failure) => session.simulation.pause(PAUSE).await,
            outcome => return outcome,
        }
    }
    attempt().await
}

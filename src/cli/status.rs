//! The command `status`: one survey of a cluster, or one after another.

use std::io::IsTerminal;
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::print;
use super::report::Report;
use crate::engine::Engine;
use crate::engine::survey::{INTERVAL, Surveyor};
use crate::error::Result;
use crate::spec::ClusterId;

async fn survey(surveyor: &mut Surveyor<'_>) -> Result<Report> {
    Ok(Report { health: surveyor.survey().await?, images: surveyor.images().await })
}

/// Returns whether all is well.
pub async fn show(engine: &Engine, id: &ClusterId, json: bool) -> Result<bool> {
    let (report, now) = (survey(&mut Surveyor::new(engine, id)).await?, engine.clock.now());
    print(&if json { format!("{:#}\n", report.json(now)) } else { report.body() + &report.steps(Some(now)) })?;
    Ok(report.is_healthy())
}

/// Shows the cluster whenever it has changed. On a terminal that replaces what was shown, and the steps' time runs.
pub async fn watch(engine: &Engine, id: &ClusterId, json: bool) -> Result<()> {
    let is_live = !json && std::io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|it| it != "dumb");
    let mut surveyor = Surveyor::new(engine, id);
    let (mut report, mut is_news) = (survey(&mut surveyor).await?, true);
    loop {
        let now = || Some(engine.clock.now());
        match (is_news, is_live) {
            (false, _) => {}
            (true, true) => print(&format!("{CLEAR}{}{}", report.body(), unwrapped(&report.steps(now()))))?,
            (true, false) if json => print(&format!("{}\n", report.json(engine.clock.now())))?,
            (true, false) => print(&format!("{}{}\n", report.body(), report.steps(now())))?,
        }
        let mut next = Box::pin(async {
            sleep(INTERVAL).await;
            survey(&mut surveyor).await
        });
        let next = loop {
            match timeout(Duration::from_secs(1), &mut next).await {
                Ok(Err(error)) if error.is_transient() => break Report::unknown(error.to_string()),
                Ok(next) => break next?,
                Err(_) if is_live && !report.health.steps.is_empty() => {
                    let steps = report.steps(now());
                    print(&format!("\x1b[{}F\x1b[J{}", steps.lines().count(), unwrapped(&steps)))?;
                }
                Err(_) => {}
            }
        };
        (is_news, report) = (next != report, next);
    }
}

const CLEAR: &str = "\x1b[H\x1b[2J";

/// Each of these `lines` takes one row however narrow the terminal, so that the cursor can go back over them.
fn unwrapped(lines: &str) -> String {
    format!("\x1b[?7l{lines}\x1b[?7h")
}

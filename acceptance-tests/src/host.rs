//! Starts programs on a scenario's behalf, inside the sandbox.
//!
//! Real nodes and their network live only as long as one `rke2-sandbox run`, in namespaces that a test cannot enter. So
//! the sandbox runs this host, and the test reaches it through a Unix socket. The first connection only keeps the host
//! alive. Each later one sends a [`Launch`] and then any [`Order`]s, and gets the exit code, each as a line of JSON.
//! Closing a connection kills its program, so nothing outlives a test.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde::{Deserialize, Serialize};

/// A program to start, in a process group of its own.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Launch {
    pub program: String,
    pub arguments: Vec<String>,
    /// Changes to the host's environment. `None` removes a variable.
    pub environment: BTreeMap<String, Option<String>>,
    pub directory: PathBuf,
    pub stdout: PathBuf,
    pub stderr: PathBuf,
}

/// Something to do to a running program.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Order {
    /// SIGINT to the whole group, as from a terminal.
    Interrupt,
    /// SIGKILL to the whole group.
    Kill,
    /// SIGKILL to the program's children alone.
    KillChildren,
}

/// Serves until the first connection closes.
pub fn serve(socket: &Path) -> io::Result<()> {
    let listener = UnixListener::bind(socket)?;
    let (mut lifeline, _) = listener.accept()?;
    let (started, attendants) = std::sync::mpsc::channel();
    thread::spawn(move || {
        for connection in listener.incoming().flatten() {
            let _ = started.send(thread::spawn(move || attend(connection)));
        }
    });
    lifeline.read_to_end(&mut Vec::new())?;
    // An error here only means that the test hung up first.
    attendants.try_iter().for_each(|attendant| drop(attendant.join()));
    Ok(())
}

fn attend(mut connection: UnixStream) -> io::Result<()> {
    let mut lines = BufReader::new(connection.try_clone()?).lines().map_while(Result::ok);
    let launch: Launch = serde_json::from_str(&lines.next().unwrap_or_default())?;
    let mut command = Command::new(&launch.program);
    command.args(&launch.arguments).current_dir(&launch.directory).process_group(0).stdin(Stdio::null());
    command.stdout(File::create(&launch.stdout)?).stderr(File::create(&launch.stderr)?);
    for (name, value) in &launch.environment {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    let mut child = match command.spawn() {
        Ok(child) => child,
        Err(error) => {
            std::fs::write(&launch.stderr, format!("{} did not start: {error}", launch.program))?;
            return writeln!(connection, "127");
        }
    };

    let (leader, ended) = (Pid::from_child(&child), Arc::new(AtomicBool::new(false)));
    let has_ended = ended.clone();
    thread::spawn(move || {
        let orders = lines.filter_map(|line| serde_json::from_str(&line).ok()).chain([Order::Kill]);
        // The program may end at any moment, so a signal that finds nobody is no error.
        orders.take_while(|_| !has_ended.load(Ordering::SeqCst)).for_each(|order| drop(obey(order, leader)));
    });
    let status = child.wait()?;
    ended.store(true, Ordering::SeqCst);
    // Terraform leaves its plugins behind when it is made to quit at once.
    let _ = kill_process_group(leader, Signal::KILL);
    writeln!(connection, "{}", status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(-1))
}

fn obey(order: Order, leader: Pid) -> io::Result<()> {
    match order {
        Order::Interrupt => kill_process_group(leader, Signal::INT)?,
        Order::Kill => kill_process_group(leader, Signal::KILL)?,
        Order::KillChildren => {
            let listed = Command::new("pgrep").arg("-P").arg(leader.as_raw_nonzero().to_string()).output()?;
            for child in String::from_utf8_lossy(&listed.stdout).lines().flat_map(str::parse).flat_map(Pid::from_raw) {
                kill_process(child, Signal::KILL)?;
            }
        }
    }
    Ok(())
}

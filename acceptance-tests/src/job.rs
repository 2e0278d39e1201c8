//! Programs that run inside a scenario's sandbox.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, thread};

use crate::host::{Launch, Order};
use crate::outcome::Outcome;
use crate::session::Session;

/// A program that is yet to start. Its `PATH` leads to the project's binaries and to the pinned tools.
#[must_use]
pub struct Command<'a> {
    session: &'a Session,
    launch: Launch,
}

impl<'a> Command<'a> {
    pub(crate) fn new(session: &'a Session, directory: &Path, program: &str) -> Self {
        let output = session.fresh_path("output");
        let (stdout, stderr) = (output.with_extension("stdout"), output.with_extension("stderr"));
        let launch =
            Launch { program: program.into(), directory: directory.into(), stdout, stderr, ..Launch::default() };
        Self { session, launch }
    }

    pub fn args(mut self, arguments: &[&str]) -> Self {
        self.launch.arguments.extend(arguments.iter().map(ToString::to_string));
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Self {
        self.launch.environment.insert(name.into(), Some(value.into()));
        self
    }

    pub fn env_remove(mut self, name: &str) -> Self {
        self.launch.environment.insert(name.into(), None);
        self
    }

    /// Runs it to its end, whatever that is.
    #[track_caller]
    pub fn run(self) -> Outcome {
        self.spawn().wait()
    }

    /// Starts it in the background.
    pub fn spawn(self) -> Job {
        let mut connection = self.session.connect();
        writeln!(connection, "{}", serde_json::to_string(&self.launch).unwrap()).expect("the sandbox has ended");
        Job { connection, launch: self.launch, started: Instant::now(), patience: self.session.patience() }
    }
}

/// A running program. Dropping it kills the program and its children.
#[must_use]
pub struct Job {
    connection: UnixStream,
    launch: Launch,
    started: Instant,
    patience: Duration,
}

impl Job {
    /// Presses Ctrl-C.
    pub fn interrupt(&self) {
        self.order(Order::Interrupt);
    }

    /// Sends SIGKILL to the program and its children.
    pub fn kill(&self) {
        self.order(Order::Kill);
    }

    /// Sends SIGKILL to Terraform's plugins, and spares Terraform.
    pub fn kill_provider(&self) {
        self.order(Order::KillChildren);
    }

    /// What it has printed so far, on both streams.
    pub fn printed(&self) -> String {
        read(&self.launch.stdout) + &read(&self.launch.stderr)
    }

    /// Waits until `condition` holds, and says whether it did before the program ended.
    #[track_caller]
    #[must_use]
    pub fn runs_until(&self, mut condition: impl FnMut() -> bool) -> bool {
        let peek = rustix::net::RecvFlags::PEEK | rustix::net::RecvFlags::DONTWAIT;
        while !condition() {
            if rustix::net::recv(&self.connection, &mut [0], peek).is_ok() {
                return false;
            }
            assert!(
                self.started.elapsed() < self.patience,
                "waited in vain beside {}:\n{}",
                self.line(),
                self.printed()
            );
            thread::sleep(Duration::from_millis(200));
        }
        true
    }

    /// Waits for its end.
    #[track_caller]
    pub fn wait(self) -> Outcome {
        // macOS refuses this once the other end has closed, and then the read does not block.
        let _ = self.connection.set_read_timeout(Some(self.patience));
        let mut answer = String::new();
        let answered = BufReader::new(&self.connection).read_line(&mut answer);
        let Ok(code) = answer.trim().parse() else {
            panic!("{} hangs, or the sandbox has ended ({answered:?}):\n{}", self.line(), self.printed());
        };
        println!("{:6.1}s  exit {code}  {}", self.started.elapsed().as_secs_f32(), self.line());
        Outcome { command: self.line(), code, stdout: read(&self.launch.stdout), stderr: read(&self.launch.stderr) }
    }

    fn order(&self, order: Order) {
        // The program may have ended already.
        let _ = writeln!(&self.connection, "{}", serde_json::to_string(&order).unwrap());
    }

    fn line(&self) -> String {
        format!("{} {}", self.launch.program, self.launch.arguments.join(" "))
    }
}

fn read(file: &Path) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned()
}

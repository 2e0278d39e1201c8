//! Drives the provider's real engine against the sandbox, through random changes under random faults. Then the faults
//! stop, and it must converge with no violation and no data lost. Time is simulated, and a seed decides all chance.

mod checks;
mod faults;
mod operator;
mod story;
mod wire;

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use clap::Parser;

#[derive(Parser)]
struct Arguments {
    /// How many seeds to run
    count: u64,
    /// The first seed
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// Print every step
    #[arg(long)]
    verbose: bool,
}

/// How often each thing happened.
pub type Tally = BTreeMap<&'static str, u64>;

fn main() -> ExitCode {
    let Arguments { count, from, verbose } = Arguments::parse();
    if verbose {
        tracing_subscriber::fmt().without_time().with_target(false).init();
    }
    let (next, total, failures) = (AtomicU64::new(from), Mutex::new(Tally::new()), AtomicU64::new(0));
    let work = || {
        for seed in
            std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|seed| *seed < from + count)
        {
            match std::panic::catch_unwind(|| run(seed)).unwrap_or_else(|_| Err(anyhow::anyhow!("it panicked"))) {
                Ok(tally) => {
                    let mut total = total.lock().expect("adding does not panic");
                    tally.into_iter().for_each(|(what, times)| *total.entry(what).or_default() += times);
                }
                Err(error) => {
                    failures.fetch_add(1, Ordering::Relaxed);
                    println!("Seed {seed} failed: {error:#}\n  To see it: fault-sweep 1 --from {seed} --verbose");
                }
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            // An unoptimised build keeps whole futures on the stack.
            std::thread::Builder::new().stack_size(64 << 20).spawn_scoped(scope, work).expect("a thread starts");
        }
    });

    for (what, times) in total.into_inner().expect("adding does not panic") {
        println!("{times:>10}  {what}");
    }
    let failures = failures.into_inner();
    println!("{} of {count} seeds passed.", count - failures);
    if failures == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn run(seed: u64) -> anyhow::Result<Tally> {
    // The provider draws its run ids from this thread's generator.
    fastrand::seed(seed);
    tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build()?.block_on(story::tell(seed))
}

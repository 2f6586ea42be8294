//! Runs a generated graph of work as the task `job`: `graphs SEED [PART]`. With a part's number, that part takes half
//! its time. It prints how many parts there are. `benches/what_if.rs` holds `explain --what-if` against it.

use std::pin::Pin;
use std::time::Duration;

use solco::{Parent, trace_event, trace_task};

const CALLS: usize = 3;

enum Work {
    /// These have their number, and their time.
    Timer(u32, Duration),
    Blocking(u32, Duration),
    Sequence(Vec<Work>),
    Join(Box<[Work; 2]>),
    Spawn(Vec<Work>),
    /// Blocking parts, each on a thread of its own.
    Threads(Vec<(u32, Duration)>),
    /// A task that passes items through a channel to another.
    Pipeline([(u32, Duration); 2]),
}

struct Generator {
    random: fastrand::Rng,
    parts: u32,
    halved: Option<u32>,
}

impl Generator {
    fn part(&mut self, most_millis: u64) -> (u32, Duration) {
        self.parts += 1;
        let time = Duration::from_millis(2 * self.random.u64(4..most_millis / 2));
        (self.parts, if self.halved == Some(self.parts) { time / 2 } else { time })
    }

    fn work(&mut self, depth: u32) -> Work {
        let count = self.random.usize(2..4);
        match self.random.u32(if depth == 0 { 0..2 } else { u32::from(depth > 1) * 2..7 }) {
            kind @ (0 | 1) => {
                let (part, time) = self.part(60);
                if kind == 0 { Work::Timer(part, time) } else { Work::Blocking(part, time) }
            }
            2 => Work::Sequence((0..count).map(|_| self.work(depth - 1)).collect()),
            3 => Work::Join([self.work(depth - 1), self.work(depth - 1)].into()),
            4 => Work::Spawn((0..count).map(|_| self.work(depth - 1)).collect()),
            5 => Work::Threads((0..count).map(|_| self.part(60)).collect()),
            _ => Work::Pipeline([self.part(20), self.part(20)]),
        }
    }
}

fn block(part: u32, time: Duration, parent: Parent) {
    trace_event!("graph", format_args!("part {part}"); parent = parent);
    std::thread::sleep(time);
}

async fn wait(part: u32, time: Duration) {
    trace_task!("graph", format_args!("part {part}"))
        .wrap(async { tokio::time::sleep(time).await })
        .await;
}

fn branch(work: &'static Work) -> impl Future<Output = ()> + Send {
    trace_task!("graph", "branch").wrap(run(work))
}

fn run(work: &'static Work) -> Pin<Box<dyn Future<Output = ()> + Send>> {
    Box::pin(async move {
        let parent = Parent::current();
        match *work {
            Work::Timer(part, time) => wait(part, time).await,
            Work::Blocking(part, time) => {
                tokio::task::spawn_blocking(move || block(part, time, parent)).await.unwrap()
            }
            Work::Sequence(ref steps) => {
                for step in steps {
                    run(step).await;
                }
            }
            Work::Join(ref both) => _ = tokio::join!(branch(&both[0]), branch(&both[1])),
            Work::Spawn(ref all) => {
                for task in all.iter().map(|it| tokio::spawn(branch(it))).collect::<Vec<_>>() {
                    task.await.unwrap();
                }
            }
            Work::Threads(ref parts) => {
                let fan_out = move || {
                    trace_event!("graph", "fan out"; parent = parent);
                    let parent = Parent::current();
                    std::thread::scope(|threads| {
                        parts.iter().for_each(|&(part, time)| {
                            _ = threads.spawn(move || block(part, time, parent))
                        });
                    });
                };
                tokio::task::spawn_blocking(fan_out).await.unwrap();
            }
            Work::Pipeline([first, second]) => {
                let (items, mut queue) = tokio::sync::mpsc::unbounded_channel();
                tokio::spawn(trace_task!("graph", "producer").wrap(async move {
                    for item in 0..3 {
                        wait(first.0, first.1).await;
                        items.send(item).unwrap();
                    }
                }));
                while queue.recv().await.is_some() {
                    wait(second.0, second.1).await;
                }
            }
        }
    })
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let numbers: Vec<u32> =
        std::env::args().skip(1).map(|it| it.parse()).collect::<Result<_, _>>()?;
    let seed = *numbers.first().ok_or("give a seed")?;
    let mut generator = Generator {
        random: fastrand::Rng::with_seed(seed.into()),
        parts: 0,
        halved: numbers.get(1).copied(),
    };
    let work = Box::leak(Box::new(generator.work(2)));
    let _session = solco::Session::from_env()?;
    let runtime = solco::build_tokio(
        tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all(),
    )?;
    for _ in 0..CALLS {
        runtime.block_on(runtime.spawn(trace_task!("graph", "job").wrap(run(work))))?;
    }
    println!("{}", generator.parts);
    Ok(())
}

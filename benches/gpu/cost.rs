//! The frame thread's CPU time: recording, submitting and collecting, less that of untimed frames.

use std::hint::black_box;
use std::time::Duration;

use solco::{Session, trace_gpu};
use solco_gpu_drivers::wgpu_profiler::{GpuProfiler, GpuProfilerSettings};

use crate::rig::Rig;
use crate::{median, verdict, wgpu};

#[derive(Clone, Copy, PartialEq)]
enum Timing {
    None,
    /// Timestamps that are never read. No way to time a pass can cost less.
    Floor,
    Solco,
    Profiler,
}

const TIMINGS: [Timing; 4] = [Timing::None, Timing::Floor, Timing::Solco, Timing::Profiler];

struct Loop {
    passes: usize,
    pause: Duration,
    /// Enough for two readbacks or more, so that each batch bears its share of them.
    frames_per_batch: usize,
    batches: usize,
    /// The most that solco may add, as a share of what wgpu-profiler adds.
    target: f64,
}

/// What the other ways of timing need.
struct Rivals {
    profiler: GpuProfiler,
    queries: wgpu::QuerySet,
}

pub fn report() -> bool {
    let pause = Duration::from_millis(16);
    let paced = |passes, target| Loop { passes, pause, frames_per_batch: 56, batches: 15, target };
    let flat_out =
        Loop { passes: 16, pause: Duration::ZERO, frames_per_batch: 512, batches: 15, target: 1.0 };
    println!("\nCPU time per pass on the frame's thread, in ns; half are render passes");
    println!(
        "passes  pace      untimed  timestamps add  solco adds  wgpu-profiler adds  ratio  solco's drain"
    );
    let met = [paced(4, 0.8), paced(32, 0.5), flat_out].map(|it| it.row());
    !met.contains(&false)
}

#[allow(unsafe_code)]
fn cpu_nanos(clock: libc::clockid_t) -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the write.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as f64 * 1e9 + time.tv_nsec as f64
}

/// The CPU time of solco's drain thread so far.
fn drain_nanos() -> f64 {
    let read =
        |task: &std::path::Path, file| std::fs::read_to_string(task.join(file)).unwrap_or_default();
    let mut tasks = std::fs::read_dir("/proc/self/task").unwrap().map(|task| task.unwrap().path());
    let drain = tasks.find(|task| read(task, "comm").starts_with("solco")).unwrap();
    read(&drain, "schedstat").split(' ').next().unwrap().parse().unwrap()
}

impl Loop {
    fn row(&self) -> bool {
        let (folder, rig) = (tempfile::tempdir().unwrap(), Rig::new());
        let session = Session::builder().file(folder.path().join("trace")).start().unwrap();
        // The drain has named itself once it answers.
        session.flush().unwrap();
        let settings = GpuProfilerSettings { enable_debug_groups: false, ..Default::default() };
        let (ty, count) = (wgpu::QueryType::Timestamp, 2 * self.passes as u32);
        let mut rivals = Rivals {
            profiler: GpuProfiler::new(&rig.device, settings).unwrap(),
            queries: rig.device.create_query_set(&wgpu::QuerySetDescriptor {
                label: None,
                ty,
                count,
            }),
        };

        // Each round gives one difference from the untimed batch beside it, so slow spells cancel.
        let (mut columns, mut drains) = (TIMINGS.map(|_| Vec::new()), Vec::new());
        for _ in 0..self.batches {
            let batches = TIMINGS.map(|timing| {
                let drain = drain_nanos();
                (self.batch(&rig, &mut rivals, timing), drain_nanos() - drain)
            });
            let [(untimed, idle_drain), _, (_, drain), _] = batches;
            for ((column, (cost, _)), timing) in columns.iter_mut().zip(batches).zip(TIMINGS) {
                column.push(if timing == Timing::None { cost } else { cost - untimed });
            }
            drains.push((drain - idle_drain) / self.passes_per_batch());
        }
        let report = session.finish().unwrap();
        let timed = (self.batches * self.frames_per_batch * self.passes) as u64;
        assert_eq!((report.events_written, report.events_lost), (2 * timed, 0));

        let ([untimed, floor, solco, profiler], drain) = (columns.map(median), median(drains));
        let pace = if self.pause.is_zero() { "flat out" } else { "60 Hz" };
        let (passes, ratio) = (self.passes, solco / profiler);
        println!(
            "{passes:>6}  {pace:<8} {untimed:>8.0} {floor:>15.0} {solco:>11.0} {profiler:>19.0} {ratio:>6.2} {drain:>14.0}  {}",
            verdict(ratio <= self.target)
        );
        ratio <= self.target
    }

    fn passes_per_batch(&self) -> f64 {
        (self.frames_per_batch * self.passes) as f64
    }

    /// Nanoseconds per pass.
    fn batch(&self, rig: &Rig, rivals: &mut Rivals, timing: Timing) -> f64 {
        let start = cpu_nanos(libc::CLOCK_THREAD_CPUTIME_ID);
        for _ in 0..self.frames_per_batch {
            self.frame(rig, rivals, timing);
            if self.pause.is_zero() { rig.wait() } else { std::thread::sleep(self.pause) }
        }
        rig.wait();
        (cpu_nanos(libc::CLOCK_THREAD_CPUTIME_ID) - start) / self.passes_per_batch()
    }

    fn frame(&self, rig: &Rig, Rivals { profiler, queries }: &mut Rivals, timing: Timing) {
        let mut encoder = rig.encoder();
        for index in 0..self.passes as u32 {
            let pass =
                |encoder: &mut _,
                 compute: Option<wgpu::ComputePassTimestampWrites>,
                 render: Option<wgpu::RenderPassTimestampWrites>| match index % 2 {
                    0 => drop(rig.compute_pass(encoder, compute)),
                    _ => drop(rig.render_pass(encoder, render)),
                };
            match timing {
                Timing::None => pass(&mut encoder, None, None),
                Timing::Floor => {
                    let (query_set, start, end) = (&*queries, Some(2 * index), Some(2 * index + 1));
                    let compute = wgpu::ComputePassTimestampWrites {
                        query_set,
                        beginning_of_pass_write_index: start,
                        end_of_pass_write_index: end,
                    };
                    let render = wgpu::RenderPassTimestampWrites {
                        query_set,
                        beginning_of_pass_write_index: start,
                        end_of_pass_write_index: end,
                    };
                    pass(&mut encoder, Some(compute), Some(render));
                }
                Timing::Solco => {
                    let timer = trace_gpu!(rig.gpu, &encoder, "bench", "pass");
                    pass(&mut encoder, timer.compute(), timer.render());
                }
                Timing::Profiler => {
                    let query = profiler.begin_pass_query("pass", &mut encoder);
                    let render = query.render_pass_timestamp_writes();
                    pass(&mut encoder, query.compute_pass_timestamp_writes(), render);
                    profiler.end_query(&mut encoder, query);
                }
            }
        }
        match timing {
            Timing::None | Timing::Floor => rig.submit(encoder),
            Timing::Solco => drop(rig.gpu.submit_frame([encoder.finish()])),
            Timing::Profiler => {
                profiler.resolve_queries(&mut encoder);
                rig.submit(encoder);
                profiler.end_frame().unwrap();
                black_box(profiler.process_finished_frame(rig.queue.get_timestamp_period()));
            }
        }
    }
}

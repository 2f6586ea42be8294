//! The frame thread's CPU time: recording, submitting and collecting, less that of untimed frames.
//!
//! Each way of timing has a device of its own, and they take turns frame by frame. So all meet the
//! same moods of the machine, and what one leaves for its next frame is still charged to it.

use std::hint::black_box;
use std::time::Duration;

use solco::{Session, trace_gpu};
use solco_test_features::wgpu_profiler::{GpuProfiler, GpuProfilerSettings};

use crate::rig::Rig;
use crate::{median, verdict, wgpu};

const ROUNDS: usize = 9;
/// A prime, so that each stride visits all.
const WAYS: usize = 5;

enum Timing {
    None,
    /// Timestamps that are never read. No way to time a pass can cost less.
    Floor(wgpu::QuerySet),
    Solco,
    /// Passes that are begun plainly, on a traced instance.
    Instance,
    Profiler(Box<GpuProfiler>),
}

struct Loop {
    passes: u32,
    /// After each device's frame.
    pause: Duration,
    /// Enough for each round to bear its share of readbacks and probes.
    frames_per_round: usize,
    /// The most that solco may add, as a share of what wgpu-profiler adds.
    target: f64,
}

pub fn report() -> bool {
    let pause = Duration::from_micros(3200);
    let paced = |passes, target| Loop { passes, pause, frames_per_round: 240, target };
    let flat_out = Loop { passes: 16, pause: Duration::ZERO, frames_per_round: 1024, target: 1.0 };
    println!("\nCPU time per pass on the frame's thread, in ns; half are render passes");
    println!(
        "passes  pace      untimed  timestamps add  tracer adds  instance adds  wgpu-profiler adds  ratios      solco's drain"
    );
    let met = [paced(4, 0.8), paced(32, 0.5), flat_out].map(|it| it.row());
    !met.contains(&false)
}

#[allow(unsafe_code)]
fn thread_nanos() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the write.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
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
        let folder = tempfile::tempdir().unwrap();
        let mut rigs =
            [Rig::new(), Rig::new(), Rig::new(), Rig::new(), Rig::traced(wgpu::Features::empty())];
        rigs.iter_mut().for_each(|rig| rig.label = Some("pass"));
        let session = Session::builder().file(folder.path().join("trace")).start().unwrap();
        // The drain has named itself once it answers.
        session.flush().unwrap();
        let queries = wgpu::QuerySetDescriptor {
            label: None,
            ty: wgpu::QueryType::Timestamp,
            count: 2 * self.passes,
        };
        let settings = GpuProfilerSettings { enable_debug_groups: false, ..Default::default() };
        let mut timings = [
            Timing::None,
            Timing::Floor(rigs[1].device.create_query_set(&queries)),
            Timing::Solco,
            Timing::Profiler(GpuProfiler::new(&rigs[3].device, settings).unwrap().into()),
            Timing::Instance,
        ];

        let drain_before = drain_nanos();
        let rounds = [(); ROUNDS].map(|()| self.round(&rigs, &mut timings));
        let timed = 2 * (ROUNDS * self.frames_per_round) as u64 * u64::from(self.passes);
        let drain = (drain_nanos() - drain_before) / timed as f64;
        let report = session.finish().unwrap();
        assert!(report.events_written >= 2 * timed && report.events_lost == 0, "{report}");

        let untimed = median(rounds.map(|costs| costs[0]).into());
        let [floor, solco, profiler, instance] =
            [1, 2, 3, 4].map(|it| median(rounds.map(|costs| costs[it] - costs[0]).into()));
        let pace = if self.pause.is_zero() { "flat out" } else { "60 Hz" };
        let (passes, ratio, of_instance) = (self.passes, solco / profiler, instance / profiler);
        let is_met = ratio.max(of_instance) <= self.target;
        println!(
            "{passes:>6}  {pace:<8} {untimed:>8.0} {floor:>15.0} {solco:>12.0} {instance:>14.0} {profiler:>19.0} {ratio:>5.2} {of_instance:>5.2} {drain:>14.0}  {}",
            verdict(is_met)
        );
        is_met
    }

    /// Nanoseconds per pass, for each way of timing.
    fn round(&self, rigs: &[Rig; WAYS], timings: &mut [Timing; WAYS]) -> [f64; WAYS] {
        let mut costs = [0.0; WAYS];
        for frame in 0..self.frames_per_round {
            // The order changes, because each finds the caches as the one before it left them.
            for index in (0..WAYS).map(|turn| (frame + turn * (1 + frame % (WAYS - 1))) % WAYS) {
                let start = thread_nanos();
                self.frame(&rigs[index], &mut timings[index]);
                if self.pause.is_zero() {
                    rigs[index].wait();
                }
                costs[index] += thread_nanos() - start;
                std::thread::sleep(self.pause);
            }
        }
        costs.map(|cost| cost / (self.frames_per_round as f64 * f64::from(self.passes)))
    }

    fn frame(&self, rig: &Rig, timing: &mut Timing) {
        let mut encoder = rig.encoder();
        for index in 0..self.passes {
            let pass =
                |encoder: &mut _,
                 compute: Option<wgpu::ComputePassTimestampWrites>,
                 render: Option<wgpu::RenderPassTimestampWrites>| match index % 2 {
                    0 => drop(rig.compute_pass(encoder, compute)),
                    _ => drop(rig.render_pass(encoder, render)),
                };
            match timing {
                Timing::None | Timing::Instance => pass(&mut encoder, None, None),
                Timing::Floor(query_set) => {
                    let (start, end) = (Some(2 * index), Some(2 * index + 1));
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
                Timing::Profiler(profiler) => {
                    let query = profiler.begin_pass_query("pass", &mut encoder);
                    let render = query.render_pass_timestamp_writes();
                    pass(&mut encoder, query.compute_pass_timestamp_writes(), render);
                    profiler.end_query(&mut encoder, query);
                }
            }
        }
        match timing {
            Timing::None | Timing::Floor(_) | Timing::Instance => rig.submit(encoder),
            Timing::Solco => drop(rig.gpu.submit_frame([encoder.finish()])),
            Timing::Profiler(profiler) => {
                profiler.resolve_queries(&mut encoder);
                rig.submit(encoder);
                profiler.end_frame().unwrap();
                black_box(profiler.process_finished_frame(rig.queue.get_timestamp_period()));
            }
        }
    }
}

//! The frame thread's CPU time: recording, submitting and collecting, less that of untimed frames.

use std::hint::black_box;
use std::time::Duration;

use solco::{Session, trace_gpu};
use solco_gpu_drivers::wgpu_profiler::{GpuProfiler, GpuProfilerSettings};

use crate::rig::Rig;
use crate::{median, verdict, wgpu};

#[derive(Clone, Copy)]
enum Timing {
    None,
    Solco,
    Profiler,
}

struct Loop {
    passes: usize,
    pause: Duration,
    /// Enough for two readbacks or more, so that each batch bears its share of them.
    frames_per_batch: usize,
    batches: usize,
}

pub fn report() -> bool {
    let paced = |passes| Loop {
        passes,
        pause: Duration::from_millis(16),
        frames_per_batch: 28,
        batches: 7,
    };
    let flat_out = Loop { passes: 16, pause: Duration::ZERO, frames_per_batch: 256, batches: 15 };
    println!("\nCPU time per pass on the frame's thread, in ns; half are render passes");
    println!("passes  pace      untimed  solco adds  wgpu-profiler adds  ratio  solco's drain");
    let met = [paced(4), paced(32), flat_out].map(|it| it.row());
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
        let mut profiler = GpuProfiler::new(&rig.device, settings).unwrap();

        let (mut costs, mut drains) = ([(); 3].map(|()| Vec::new()), Vec::new());
        for _ in 0..self.batches {
            let batches = [Timing::None, Timing::Solco, Timing::Profiler].map(|timing| {
                let drain = drain_nanos();
                (self.batch(&rig, &mut profiler, timing), drain_nanos() - drain)
            });
            costs.iter_mut().zip(batches).for_each(|(costs, (cost, _))| costs.push(cost));
            drains.push((batches[1].1 - batches[0].1) / self.passes_per_batch());
        }
        rig.gpu.flush();
        let report = session.finish().unwrap();
        let timed = (self.batches * self.frames_per_batch * self.passes) as u64;
        assert_eq!((report.events_written, report.events_lost), (2 * timed, 0));

        let [untimed, solco, profiler] = costs.map(median);
        let (solco, profiler, drain) = (solco - untimed, profiler - untimed, median(drains));
        let pace = if self.pause.is_zero() { "flat out" } else { "60 Hz" };
        let (passes, ratio) = (self.passes, solco / profiler);
        println!(
            "{passes:>6}  {pace:<8} {untimed:>8.0} {solco:>11.0} {profiler:>19.0} {ratio:>6.2} {drain:>14.0}  {}",
            verdict(solco <= profiler)
        );
        solco <= profiler
    }

    fn passes_per_batch(&self) -> f64 {
        (self.frames_per_batch * self.passes) as f64
    }

    /// Nanoseconds per pass.
    fn batch(&self, rig: &Rig, profiler: &mut GpuProfiler, timing: Timing) -> f64 {
        let start = cpu_nanos(libc::CLOCK_THREAD_CPUTIME_ID);
        for _ in 0..self.frames_per_batch {
            self.frame(rig, profiler, timing);
            if self.pause.is_zero() { rig.wait() } else { std::thread::sleep(self.pause) }
        }
        rig.wait();
        (cpu_nanos(libc::CLOCK_THREAD_CPUTIME_ID) - start) / self.passes_per_batch()
    }

    fn frame(&self, rig: &Rig, profiler: &mut GpuProfiler, timing: Timing) {
        // While the queue is idle, so that it reads back as often as it would on a real GPU.
        if let Timing::Solco = timing {
            rig.gpu.collect();
        }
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
                Timing::None => pass(&mut encoder, None, None),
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
        if let Timing::Profiler = timing {
            profiler.resolve_queries(&mut encoder);
        }
        rig.submit(encoder);
        if let Timing::Profiler = timing {
            profiler.end_frame().unwrap();
            black_box(profiler.process_finished_frame(rig.queue.get_timestamp_period()));
        }
    }
}

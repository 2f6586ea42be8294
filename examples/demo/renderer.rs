//! A small parallel ray tracer, instrumented as a library would be.

use std::sync::Mutex;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Instant;

use solco::prelude::*;

const WIDTH: usize = 320;
const HEIGHT: usize = 192;
const BAND_ROWS: usize = 16;
const SPHERES: usize = 24;
const BOUNCES: u32 = 3;
const LIGHT: Vector = [0.48, 0.8, -0.36];

type Vector = [f32; 3];

fn dot(a: Vector, b: Vector) -> f32 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

/// `a + b * scale`.
fn add(a: Vector, b: Vector, scale: f32) -> Vector {
    [0, 1, 2].map(|axis| a[axis] + b[axis] * scale)
}

fn unit(a: Vector) -> Vector {
    add([0.0; 3], a, dot(a, a).sqrt().recip())
}

#[derive(Clone, Copy)]
struct Sphere {
    centre: Vector,
    radius: f32,
}

type Scene = [Sphere; SPHERES];

#[derive(Clone, Copy)]
struct Ray {
    pixel: usize,
    from: Vector,
    towards: Vector,
    weight: f32,
}

fn animate(phase: f32) -> Scene {
    trace_event!("scene", "animate", phase, spheres = SPHERES);
    std::array::from_fn(|index| {
        if index == 0 {
            return Sphere { centre: [0.0, -101.0, 6.0], radius: 100.0 };
        }
        let (sine, cosine) = (index as f32 * 2.4 + phase * std::f32::consts::TAU).sin_cos();
        let orbit = 0.6 * (index as f32).sqrt();
        Sphere { centre: [orbit * cosine, 0.5 * sine, 6.0 + orbit * sine], radius: 0.45 }
    })
}

/// The point and normal where a ray first meets the scene.
fn hit(scene: &Scene, from: Vector, towards: Vector) -> Option<(Vector, Vector)> {
    let distance_to = |sphere: &Sphere| {
        let offset = add(sphere.centre, from, -1.0);
        let along = dot(offset, towards);
        let distance = along - (sphere.radius.powi(2) - dot(offset, offset) + along * along).sqrt();
        (distance > 0.01).then_some((distance, sphere.centre))
    };
    let (distance, centre) =
        scene.iter().filter_map(distance_to).min_by(|a, b| a.0.total_cmp(&b.0))?;
    let point = add(from, towards, distance);
    Some((point, unit(add(point, centre, -1.0))))
}

struct Job {
    scene: Scene,
    first_row: usize,
    flow: Flow,
}

struct Band {
    first_row: usize,
    light: Vec<f32>,
    rays: usize,
}

fn render_band(Job { scene, first_row, flow }: Job) -> Band {
    let band = trace_scope!("render", "band", first_row; flow_end = flow);
    let camera_ray = |pixel| {
        let (x, y) = ((pixel % WIDTH) as f32, (first_row + pixel / WIDTH) as f32);
        let towards = unit([x - WIDTH as f32 / 2.0, HEIGHT as f32 / 2.0 - y, HEIGHT as f32]);
        Ray { pixel, from: [0.0, 0.5, 0.0], towards, weight: 1.0 }
    };
    let mut rays: Vec<Ray> = (0..WIDTH * BAND_ROWS).map(camera_ray).collect();
    let (mut light, mut total) = (vec![0.0; rays.len()], 0);
    for bounce in 0..BOUNCES {
        trace_event!("render", format_args!("bounce {bounce}"), rays = rays.len());
        total += rays.len();
        let hits: Vec<_> = {
            trace_event!("render", "intersect");
            rays.iter()
                .filter_map(|ray| Some((*ray, hit(&scene, ray.from, ray.towards)?)))
                .collect()
        };
        trace_event!("render", "shade", hits = hits.len());
        rays.clear();
        for (ray, (point, normal)) in hits {
            if hit(&scene, point, LIGHT).is_none() {
                light[ray.pixel] += ray.weight * dot(normal, LIGHT).max(0.0);
            }
            let towards = add(ray.towards, normal, -2.0 * dot(ray.towards, normal));
            rays.push(Ray { from: point, towards, weight: ray.weight * 0.4, ..ray });
        }
    }
    band.arg("rays", total);
    Band { first_row, light, rays: total }
}

pub struct Renderer {
    jobs: Sender<Job>,
    bands: Receiver<Band>,
}

/// Gives `work` a renderer with `count` threads.
pub fn with_workers(count: usize, work: impl FnOnce(&Renderer)) {
    let ((jobs, queue), (done, bands)) = (mpsc::channel(), mpsc::channel());
    let queue = Mutex::new(queue);
    std::thread::scope(|scope| {
        for index in 0..count {
            let next_job = || queue.lock().ok()?.recv().ok();
            let done = done.clone();
            let run = move || {
                std::iter::from_fn(next_job).try_for_each(|job| done.send(render_band(job)))
            };
            let worker = std::thread::Builder::new().name(format!("render {index}"));
            worker.spawn_scoped(scope, run).expect("cannot start a worker");
        }
        work(&Renderer { jobs, bands });
    });
}

impl Renderer {
    /// One grey byte per pixel.
    pub fn render(&self, phase: f32) -> Vec<u8> {
        trace_event!("render", "render");
        let (start, scene, bands) = (Instant::now(), animate(phase), HEIGHT / BAND_ROWS);
        for first_row in (0..HEIGHT).step_by(BAND_ROWS) {
            let flow = Flow::new();
            trace_instant!("render", "queue band", first_row; flow = flow);
            self.jobs.send(Job { scene, first_row, flow }).expect("the workers have stopped");
        }

        let (mut light, mut rays) = (vec![0.0; WIDTH * HEIGHT], 0);
        let waiting = trace_scope!("render", "wait for bands");
        for (index, band) in self.bands.iter().take(bands).enumerate() {
            light[band.first_row * WIDTH..][..band.light.len()].copy_from_slice(&band.light);
            rays += band.rays;
            trace_counter!("render", "bands left", bands - 1 - index; unit = Unit::Count);
        }
        drop(waiting);
        let speed = rays as f64 / start.elapsed().as_secs_f64() / 1e6;
        trace_counter!("render", "speed", speed; unit = Unit::Custom("Mray/s"));

        trace_event!("post", "tone map");
        light.iter().map(|light| (255.0 * (light / (1.0 + light)).powf(0.45)) as u8).collect()
    }
}

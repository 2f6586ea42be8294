//! A headless bevy_ecs schedule. All of its spans are bevy's own.

use std::sync::Mutex;

use bevy_ecs::prelude::*;
use bevy_tasks::{ComputeTaskPool, TaskPoolBuilder};

#[derive(Component)]
struct Position(f32);

#[derive(Component)]
struct Speed(f32);

#[derive(Component)]
struct Health(f32);

/// Each run of a system, with the thread that it found itself on.
#[derive(Resource, Default)]
struct Runs(Mutex<Vec<(&'static str, String)>>);

impl Runs {
    fn note(&self, system: &'static str) {
        let thread = std::thread::current().name().unwrap().to_owned();
        self.0.lock().unwrap().push((system, thread));
    }
}

fn steer(mut speeds: Query<&mut Speed>, runs: Res<Runs>) {
    speeds.iter_mut().for_each(|mut speed| speed.0 = (speed.0 + 0.1).sin());
    runs.note("steer");
}

fn advance(mut bodies: Query<(&mut Position, &Speed)>, runs: Res<Runs>) {
    bodies.iter_mut().for_each(|(mut position, speed)| position.0 += speed.0);
    runs.note("advance");
}

fn heal(mut healths: Query<&mut Health>, runs: Res<Runs>) {
    healths.iter_mut().for_each(|mut health| health.0 = (health.0 * 1.01).min(100.0));
    runs.note("heal");
}

pub struct Game {
    world: World,
    schedule: Schedule,
}

impl Game {
    /// bevy makes each system's span here.
    pub fn load() -> Self {
        let pool = TaskPoolBuilder::new().num_threads(2).thread_name("compute".to_owned());
        ComputeTaskPool::get_or_init(|| pool.build());
        let (mut world, mut schedule) = (World::new(), Schedule::default());
        world.init_resource::<Runs>();
        world.spawn_batch((0..20_000).map(|it| (Position(0.0), Speed(it as f32), Health(1.0))));
        schedule.add_systems(((steer, advance).chain(), heal));
        schedule.initialize(&mut world).unwrap();
        Self { world, schedule }
    }

    /// Runs one frame, and returns the name and the thread of each system that ran.
    pub fn frame(&mut self) -> Vec<(&'static str, String)> {
        self.schedule.run(&mut self.world);
        std::mem::take(&mut self.world.resource::<Runs>().0.lock().unwrap())
    }
}

//! Wraps the render world's systems, to be there when each hands its commands over.
#![allow(unsafe_code)]

use std::any::TypeId;

use bevy::ecs::change_detection::{CheckChangeTicks, Tick};
use bevy::ecs::schedule::{InternedSystemSet, SystemWithAccess};
use bevy::ecs::system::{RunSystemError, SystemAccess, SystemStateFlags};
use bevy::ecs::world::DeferredWorld;
use bevy::ecs::world::unsafe_world_cell::UnsafeWorldCell;
use bevy::prelude::*;

use crate::gpu;

/// Wraps the systems that have not run yet.
pub(crate) fn wrap_all(schedules: &mut Schedules) {
    for (_, schedule) in schedules.iter_mut() {
        let systems = &mut schedule.graph_mut().systems;
        for key in systems.iter().map(|(key, ..)| key).collect::<Vec<_>>() {
            // A wrapper starts with no access, and the schedule asks only for that of new systems.
            if let Some(system) = systems.get_mut(key).filter(|it| it.access().is_none()) {
                let inner =
                    std::mem::replace(system, SystemWithAccess::new(Box::new(ApplyDeferred)));
                let name = inner.name().shortname().to_string();
                *system = SystemWithAccess::new(Box::new(TimedSystem { inner, name }));
            }
        }
    }
}

/// Passes every call on.
struct TimedSystem {
    inner: SystemWithAccess,
    name: String,
}

impl System for TimedSystem {
    type In = ();
    type Out = ();

    fn apply_deferred(&mut self, world: &mut World) {
        if self.inner.has_deferred() {
            gpu::time_commands(world, &self.name, |world| self.inner.apply_deferred(world));
        } else {
            self.inner.apply_deferred(world);
        }
    }

    unsafe fn run_unsafe(&mut self, (): (), world: UnsafeWorldCell) -> Result<(), RunSystemError> {
        // SAFETY: the caller grants the access that `initialize` returned, which is the inner system's.
        unsafe { self.inner.run_unsafe((), world) }
    }

    fn initialize(&mut self, world: &mut World) -> SystemAccess {
        self.inner.initialize(world)
    }

    fn name(&self) -> DebugName {
        self.inner.name()
    }

    fn system_type(&self) -> TypeId {
        self.inner.system_type()
    }

    fn flags(&self) -> SystemStateFlags {
        self.inner.flags()
    }

    #[cfg(feature = "hotpatching")]
    fn refresh_hotpatch(&mut self) {
        self.inner.refresh_hotpatch();
    }

    fn queue_deferred(&mut self, world: DeferredWorld) {
        self.inner.queue_deferred(world);
    }

    fn check_change_tick(&mut self, check: CheckChangeTicks) {
        self.inner.check_change_tick(check);
    }

    fn default_system_sets(&self) -> Vec<InternedSystemSet> {
        self.inner.default_system_sets()
    }

    fn get_last_run(&self) -> Tick {
        self.inner.get_last_run()
    }

    fn set_last_run(&mut self, last_run: Tick) {
        self.inner.set_last_run(last_run);
    }
}

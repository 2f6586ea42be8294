//! A lit 3D scene with shadows. It closes after the number of frames in its argument, if there is one.
//!
//! `SOLCO_TRACE=scene.perfetto-trace cargo run --release --example scene`

use std::f32::consts::TAU;

use bevy::core_pipeline::prepass::DepthPrepass;
use bevy::core_pipeline::tonemapping::Tonemapping;
use bevy::diagnostic::{FrameCount, FrameTimeDiagnosticsPlugin};
use bevy::log::LogPlugin;
use bevy::prelude::*;

fn main() -> AppExit {
    let frames: Option<u32> = std::env::args().nth(1).and_then(|it| it.parse().ok());
    let is_over = move |count: Res<FrameCount>| Some(count.0 + 1) == frames;
    App::new()
        .add_plugins(DefaultPlugins.set(LogPlugin { custom_layer: solco_bevy::layer, ..default() }))
        .add_plugins(solco_bevy::SolcoPlugin)
        .add_plugins(FrameTimeDiagnosticsPlugin::default())
        .add_systems(Startup, build_scene)
        .add_systems(Update, (spin, close.run_if(is_over)))
        .run()
}

#[derive(Component)]
struct Spinning;

fn build_scene(
    mut commands: Commands,
    mut meshes: ResMut<Assets<Mesh>>,
    mut materials: ResMut<Assets<StandardMaterial>>,
) {
    let ground = meshes.add(Plane3d::default().mesh().size(12.0, 12.0));
    commands.spawn((Mesh3d(ground), MeshMaterial3d(materials.add(Color::WHITE))));
    let ring = meshes.add(Torus::default());
    for index in 0..8 {
        let turn = index as f32 / 8.0;
        // Every other one is transparent.
        let color = Color::hsla(360.0 * turn, 0.8, 0.5, if index % 2 == 0 { 1.0 } else { 0.6 });
        let place =
            Transform::from_translation(Quat::from_rotation_y(TAU * turn) * vec3(3.0, 1.2, 0.0));
        commands.spawn((
            Spinning,
            Mesh3d(ring.clone()),
            MeshMaterial3d(materials.add(color)),
            place,
        ));
    }
    let from = |x, y, z| Transform::from_xyz(x, y, z).looking_at(Vec3::ZERO, Vec3::Y);
    commands
        .spawn((DirectionalLight { shadow_maps_enabled: true, ..default() }, from(3.0, 8.0, 2.0)));
    commands.spawn((
        Camera3d::default(),
        DepthPrepass,
        Msaa::Off,
        Tonemapping::Reinhard,
        from(0.0, 6.0, 9.0),
    ));
}

fn spin(time: Res<Time>, mut things: Query<&mut Transform, With<Spinning>>) {
    things.iter_mut().for_each(|mut transform| transform.rotate_x(time.delta_secs()));
}

fn close(mut exit: MessageWriter<AppExit>) {
    exit.write(AppExit::Success);
}

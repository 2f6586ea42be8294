//! The traced instance: passes that nobody marked, in a program that behaves as on a plain one.

use std::sync::{Arc, Mutex};

use futures::executor::block_on;
use solco::{MissingCause, trace_event, trace_gpu};
use solco_test_support::Turn;

use super::api::{GpuTimer, GpuTracer};
use super::rig::{Rig, buffer, shaders};
use super::wgpu::{self, BufferUsages as Usage, Features};
use crate::rows::{Recording, arrows, missing, names, stages};

fn labelled<'a>(encoder: &'a mut wgpu::CommandEncoder, label: &str) -> wgpu::ComputePass<'a> {
    encoder.begin_compute_pass(&wgpu::ComputePassDescriptor {
        label: Some(label),
        timestamp_writes: None,
    })
}

fn pipeline(rig: &Rig, label: &str) -> wgpu::ComputePipeline {
    rig.device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: Some(label),
        layout: None,
        module: &shaders(&rig.device),
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    })
}

/// With a rig that was made before the session, so that its first pass is not in the trace.
fn start(features: Features) -> (Rig, Recording) {
    let (turn, rig) = (Turn::take(), Rig::traced(features));
    (rig, Recording::start_in(turn))
}

#[test]
fn every_pass_is_named_and_has_its_arrow() {
    let (turn, rig) = (Turn::take(), Rig::traced(Features::empty()));
    let [blur, sharpen] = ["blur", "sharpen"].map(|label| pipeline(&rig, label));
    let recording = Recording::start_in(turn);
    let mut encoder = rig.encoder();
    {
        trace_event!("test", "record");
        rig.churn(&mut labelled(&mut encoder, "by label"), 1);
        labelled(&mut encoder, "").set_pipeline(&blur);
        let mut pass = labelled(&mut encoder, "");
        [&sharpen, &sharpen, &blur, &sharpen].into_iter().for_each(|it| pass.set_pipeline(it));
        drop(pass);
        let mut pass = rig.compute_pass(&mut encoder, None);
        pass.push_debug_group("group in the pass");
        pass.pop_debug_group();
        drop(pass);
        encoder.push_debug_group("group around it");
        drop(rig.compute_pass(&mut encoder, None));
        encoder.pop_debug_group();
        drop(rig.compute_pass(&mut encoder, None));
        drop(rig.render_pass(&mut encoder, None));
    }
    rig.submit(encoder);

    let (report, trace) = recording.finish();
    let expected = [
        "by label",
        "blur",
        "sharpen and others",
        "group in the pass",
        "group around it",
        "compute pass",
        "render pass",
    ];
    assert_eq!((names(&trace), missing(&report)), (expected.map(String::from).to_vec(), vec![]));
    assert_eq!(arrows(&trace).len(), expected.len());
    for name in expected {
        assert_eq!(trace.parent(trace.one(&format!("issue {name}"))).unwrap().name, "record");
    }
}

#[test]
fn a_long_run_needs_no_call_and_loses_nothing() {
    let (rig, recording) = start(Features::empty());
    // More than there are slots.
    for _ in 0..300 {
        let mut encoder = rig.encoder();
        (0..32).for_each(|_| drop(labelled(&mut encoder, "pass")));
        rig.submit(encoder);
    }
    let mut dropped = rig.encoder();
    drop(labelled(&mut dropped, "never submitted"));
    drop((dropped.finish(), rig));
    let (report, trace) = recording.finish();
    assert_eq!(
        (trace.stages.len(), missing(&report)),
        (9600, vec![(MissingCause::NotSubmitted, 1)])
    );
}

#[test]
fn the_causes_of_hitches_are_slices_and_memory_is_plotted() {
    let (rig, recording) = start(Features::empty());
    let (source, target) = (
        buffer(&rig.device, 8 << 20, Usage::COPY_SRC | Usage::COPY_DST),
        buffer(&rig.device, 16, Usage::MAP_READ | Usage::COPY_DST),
    );
    drop(pipeline(&rig, "late"));
    rig.queue.write_buffer(&source, 0, &[7; 16]);
    let mut encoder = rig.encoder();
    encoder.copy_buffer_to_buffer(&source, 0, &target, 0, 16);
    encoder.map_buffer_on_submit(&target, wgpu::MapMode::Read, .., Result::unwrap);
    rig.run(encoder);
    assert_eq!(*target.get_mapped_range(..).unwrap(), [7; 16]);
    target.unmap();
    drop(source);
    rig.run(rig.encoder());

    let (_, trace) = recording.finish();
    for name in ["create shader", "map buffer", "wait for map", "unmap buffer"] {
        trace.one(name);
    }
    for name in ["create buffer", "submit", "finish encoder", "wait for the GPU"] {
        assert_eq!(trace.count(|it| it.name == name), 2, "{name}");
    }
    assert_eq!(trace.one("create pipeline").text("label"), "late");
    assert_eq!(trace.one("write buffer").number("bytes"), 16);
    let bytes: Vec<_> =
        trace.counter("GPU buffer memory").iter().map(|it| it.value as u64).collect();
    assert!(bytes[0] - bytes[bytes.len() - 1] >= 8 << 20, "{bytes:?}");
    assert!(trace.counter("GPU texture memory")[0].value >= 64.0 * 64.0 * 4.0);
}

#[test]
fn own_timestamps_and_a_tracer_go_on_working_and_no_pass_counts_twice() {
    let (rig, recording) = start(GpuTracer::FEATURES);
    let descriptor =
        wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count: 2 };
    let query_set = &rig.device.create_query_set(&descriptor);
    let mut encoder = rig.encoder();
    let writes = wgpu::ComputePassTimestampWrites {
        query_set,
        beginning_of_pass_write_index: Some(0),
        end_of_pass_write_index: Some(1),
    };
    rig.compute_pass(&mut encoder, Some(writes)).dispatch_workgroups(64, 1, 1);
    let timer = trace_gpu!(rig.gpu, &encoder, "test", "by a timer");
    rig.compute(&mut encoder, &timer, 1);
    let descriptor =
        wgpu::ComputePassDescriptor { label: Some("by the tracer"), timestamp_writes: None };
    drop(rig.gpu.begin_compute_pass(&mut encoder, &descriptor));
    let (resolved, mappable) = (
        buffer(&rig.device, 16, Usage::QUERY_RESOLVE | Usage::COPY_SRC),
        buffer(&rig.device, 16, Usage::MAP_READ | Usage::COPY_DST),
    );
    encoder.resolve_query_set(query_set, 0..2, &resolved, 0);
    encoder.copy_buffer_to_buffer(&resolved, 0, &mappable, 0, 16);
    encoder.map_buffer_on_submit(&mappable, wgpu::MapMode::Read, .., Result::unwrap);
    rig.gpu.submit_frame([encoder.finish()]);
    rig.wait();
    let ticks: Vec<_> = mappable
        .get_mapped_range(..)
        .unwrap()
        .as_chunks()
        .0
        .iter()
        .map(|it| i64::from_le_bytes(*it))
        .collect();
    let own_nanos = (ticks[1] - ticks[0]) as f64 * f64::from(rig.queue.get_timestamp_period());

    let (report, trace) = recording.finish();
    assert_eq!(missing(&report), []);
    assert_eq!(names(&trace), ["compute pass", "by a timer", "by the tracer"]);
    assert!(trace.stages.iter().all(|it| it.queue == trace.stages[0].queue));
    let around = &stages(&trace)[0];
    assert!(
        own_nanos > 0.0 && (around.end - around.start) as f64 >= own_nanos * 0.999,
        "{around:?} {own_nanos}"
    );
}

/// What a program sees of features, limits, results, errors and callbacks.
fn observe(rig: &Rig) -> Vec<String> {
    let mut seen = vec![format!("{:?} {:?}", rig.device.features(), rig.device.limits())];
    let mut note_error = |work: &dyn Fn()| {
        let scope = rig.device.push_error_scope(wgpu::ErrorFilter::Validation);
        work();
        seen.push(block_on(scope.pop()).expect("an error").to_string());
    };
    let mappable = buffer(&rig.device, 64 * 256, Usage::MAP_READ | Usage::COPY_DST);
    note_error(&|| {
        let mut encoder = rig.encoder();
        labelled(&mut encoder, "no pipeline").dispatch_workgroups(1, 1, 1);
        drop(encoder.finish());
    });
    note_error(&|| {
        let mut encoder = rig.encoder();
        rig.render_pass(&mut encoder, None).set_vertex_buffer(0, mappable.slice(..));
        drop(encoder.finish());
    });
    note_error(&|| {
        let mut encoder = rig.encoder();
        let pass = rig.compute_pass(&mut encoder, None).forget_lifetime();
        drop((encoder.finish(), pass));
    });
    note_error(&|| {
        drop(rig.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &pipeline(rig, "").get_bind_group_layout(0),
            entries: &[wgpu::BindGroupEntry { binding: 0, resource: mappable.as_entire_binding() }],
        }));
    });

    let size = wgpu::Extent3d { width: 64, height: 64, depth_or_array_layers: 1 };
    let mut descriptor = super::render_target(size);
    descriptor.usage |= wgpu::TextureUsages::COPY_SRC;
    let (texture, mut encoder) = (rig.device.create_texture(&descriptor), rig.encoder());
    let (view, [attachment]) = (&texture.create_view(&Default::default()), rig.attachments());
    let color_attachments = &[attachment.map(|it| wgpu::RenderPassColorAttachment { view, ..it })];
    let mut pass = encoder
        .begin_render_pass(&wgpu::RenderPassDescriptor { color_attachments, ..Default::default() });
    pass.set_pipeline(&rig.triangle_pipeline());
    pass.set_scissor_rect(8, 8, 20, 30);
    pass.draw(0..3, 0..1);
    drop(pass);
    let layout = wgpu::TexelCopyBufferLayout { bytes_per_row: Some(256), ..Default::default() };
    encoder.copy_texture_to_buffer(
        texture.as_image_copy(),
        wgpu::TexelCopyBufferInfo { buffer: &mappable, layout },
        size,
    );
    encoder.map_buffer_on_submit(&mappable, wgpu::MapMode::Read, .., Result::unwrap);
    rig.run(encoder);
    let pixels = mappable.get_mapped_range(..).unwrap();
    assert_eq!(pixels.iter().filter(|it| **it != 0).count(), 20 * 30 * 4);
    seen.push(format!("{:?}", &*pixels));
    seen
}

#[test]
fn the_program_sees_what_it_sees_on_a_plain_instance() {
    let (rig, recording) = start(Features::empty());
    assert_eq!(observe(&rig), observe(&Rig::with(Features::empty())));
    let scope = rig.device.push_error_scope(wgpu::ErrorFilter::Validation);
    let _invalid = rig.device.create_query_set(&wgpu::QuerySetDescriptor {
        label: None,
        ty: wgpu::QueryType::Timestamp,
        count: 2,
    });
    assert!(block_on(scope.pop()).unwrap().to_string().contains("create_query_set"));
    assert_eq!(names(&recording.finish().1), ["render pass"]);
}

#[test]
fn what_a_callback_writes_does_not_get_ahead_of_the_submission_that_runs_it() {
    let (rig, recording) = start(Features::empty());
    let source = buffer(&rig.device, 4, Usage::COPY_SRC | Usage::COPY_DST);
    let target = buffer(&rig.device, 4, Usage::MAP_READ | Usage::COPY_DST);
    let mut busy = rig.encoder();
    rig.compute(&mut busy, &GpuTimer::none(), 2000);
    rig.submit(busy);
    let (has_run, queue, written) =
        (Arc::new(Mutex::new(false)), rig.queue.clone(), source.clone());
    let mark = Arc::clone(&has_run);
    rig.queue.on_submitted_work_done(move || {
        queue.write_buffer(&written, 0, &[1; 4]);
        *mark.lock().unwrap() = true;
    });
    // The work completes meanwhile, and a probe becomes due, which polls.
    std::thread::sleep(std::time::Duration::from_millis(1200));
    assert!(!*has_run.lock().unwrap());
    let mut encoder = rig.encoder();
    encoder.copy_buffer_to_buffer(&source, 0, &target, 0, 4);
    encoder.map_buffer_on_submit(&target, wgpu::MapMode::Read, .., Result::unwrap);
    rig.run(encoder);
    assert!(*has_run.lock().unwrap());
    assert_eq!(*target.get_mapped_range(..).unwrap(), [0; 4]);
    assert_eq!(recording.finish().1.stages.len(), 1);
}

#[test]
fn without_a_session_it_makes_no_gpu_object() {
    let _turn = Turn::take();
    let [plain, traced] =
        [Rig::with(Features::empty()), Rig::traced(Features::empty())].map(|rig| {
            let mut encoder = rig.encoder();
            rig.compute(&mut encoder, &GpuTimer::none(), 1);
            rig.run(encoder);
            rig.objects()
        });
    assert_eq!(traced, plain);
}

#[test]
fn passes_before_a_device_is_destroyed_are_kept() {
    let (rig, recording) = start(Features::empty());
    let mut encoder = rig.encoder();
    rig.churn(&mut labelled(&mut encoder, "last"), 1);
    rig.submit(encoder);
    rig.device.destroy();
    let (report, trace) = recording.finish();
    assert_eq!((names(&trace), missing(&report)), (vec!["last".to_owned()], vec![]));
}

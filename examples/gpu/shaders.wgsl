// A particle is its position and its velocity.
@group(0) @binding(0) var<storage, read_write> moving: array<vec4f>;
@group(0) @binding(1) var<storage, read> particles: array<vec4f>;
@group(0) @binding(2) var scene: texture_2d<f32>;

@compute @workgroup_size(64)
fn simulate(@builtin(global_invocation_id) id: vec3u) {
    var position = moving[id.x].xy;
    var velocity = moving[id.x].zw;
    if all(position == vec2f(0)) {
        // Three spokes, which the orbits wind into a spiral.
        let radius = 0.15 + 0.75 * f32(id.x) / f32(arrayLength(&moving));
        let angle = 2.094 * f32(id.x % 3u) + 0.8 * fract(f32(id.x) * 0.618034);
        position = radius * vec2f(cos(angle), sin(angle));
        velocity = vec2f(-position.y, position.x) / radius;
    }
    for (var step = 0; step < 50; step++) {
        velocity -= 0.0003 * position / dot(position, position);
        position += 0.0003 * velocity;
    }
    moving[id.x] = vec4f(position, velocity);
}

struct Spark {
    @builtin(position) position: vec4f,
    @location(0) colour: vec3f,
}

@vertex
fn spark(@builtin(vertex_index) index: u32) -> Spark {
    let centre = particles[index / 3u].xy;
    let corner = 2.094 * f32(index % 3u);
    let position = centre + 0.01 * vec2f(cos(corner), sin(corner));
    return Spark(vec4f(position, 0, 1), mix(vec3f(1, 0.6, 0.2), vec3f(0.2, 0.4, 1), length(centre)));
}

@fragment
fn shine(spark: Spark) -> @location(0) vec4f {
    return vec4f(0.4 * spark.colour, 0);
}

// One triangle over the whole target.
@vertex
fn cover(@builtin(vertex_index) index: u32) -> @builtin(position) vec4f {
    return vec4f(f32(index / 2u) * 4 - 1, f32(index % 2u) * 4 - 1, 0, 1);
}

@fragment
fn glow(@builtin(position) position: vec4f) -> @location(0) vec4f {
    let pixel = vec2i(position.xy);
    let last = vec2i(textureDimensions(scene)) - 1;
    var around = vec3f(0);
    for (var tap = 0; tap < 9; tap++) {
        let neighbour = pixel + 3 * vec2i(tap % 3 - 1, tap / 3 - 1);
        around += textureLoad(scene, clamp(neighbour, vec2i(0), last), 0).rgb;
    }
    return vec4f(textureLoad(scene, pixel, 0).rgb + around / 9, 1);
}

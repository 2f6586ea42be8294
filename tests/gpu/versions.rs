//! The one descriptor whose fields differ between the versions of wgpu.

macro_rules! render_target {
    ($wgpu:ident $(, $field:ident: $value:expr)*) => {
        fn render_target(size: $wgpu::Extent3d) -> $wgpu::TextureDescriptor<'static> {
            $wgpu::TextureDescriptor {
                label: None,
                size,
                mip_level_count: 1,
                sample_count: 1,
                dimension: $wgpu::TextureDimension::D2,
                format: $wgpu::TextureFormat::Rgba8Unorm,
                usage: $wgpu::TextureUsages::RENDER_ATTACHMENT,
                view_formats: &[],
                $($field: $value,)*
            }
        }
    };
}

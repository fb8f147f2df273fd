# SAN ViT-L/14. The authors' weights are under the MIT licence.
_base_ = ["san_vitb.py"]

model = dict(
    decode_head=dict(
        host=dict(
            name="san_vitl",
            checkpoint="https://huggingface.co/Mendel192/san/resolve/main/san_vit_large_14.pth",
            encoder_resolution=0.7,
            image_encoder=dict(
                img_size=(336, 336),
                patch_size=14,
                embed_dims=1024,
                num_layers=18,
                num_heads=16,
                out_indices=(5, 11, 17),
            ),
            text_encoder=dict(embed_dims=768, num_heads=12, output_dims=768),
            decode_head=dict(
                san_cfg=dict(clip_channels=1024, cfg_decoder=dict(num_heads=16)),
                maskgen_cfg=dict(num_layers=6, embed_dims=1024, num_heads=16, out_dims=768),
            ),
        )
    )
)

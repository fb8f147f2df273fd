# Stage 1 at full scale. Not run.
_base_ = ["_base_/protocol.py"]

model = dict(
    type="BehVPT",
    data_preprocessor=dict(
        type="SegDataPreProcessor",
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        bgr_to_rgb=True,
        size=(417, 417),
    ),
    encoder=dict(type="ResNetEncoder", name="resnet50.tv_in1k"),
    decoder=dict(type="PyramidDecoder"),
)

train_dataloader = dict(
    batch_size=16,
    num_workers=4,
    sampler=dict(type="InfiniteSampler"),
    dataset=dict(
        type="FoldDataset",
        role="base",
        pipeline=[
            dict(type="LoadImage"),
            dict(type="RandomResize", scale=(500, 500), ratio_range=(0.5, 2.0), keep_ratio=True),
            dict(type="RandomRotate", prob=0.5, degree=10),
            dict(type="RandomCrop", crop_size=(417, 417)),
            dict(type="RandomFlip", prob=0.5),
            dict(type="PackSegInputs"),
        ],
    ),
)
test_pipeline = [
    dict(type="LoadImage"),
    dict(type="ProtocolResize", pad=True),
    dict(type="PackSegInputs"),
]

train_cfg = dict(type="IterBasedTrainLoop", max_iters=37200)  # 100 epochs
optim_wrapper = dict(
    type="OptimWrapper",
    optimizer=dict(type="AdamW", lr=1e-4, weight_decay=1e-4),
    paramwise_cfg=dict(custom_keys=dict(encoder=dict(lr_mult=0.1))),
    clip_grad=dict(max_norm=5.0),
)
param_scheduler = [dict(type="PolyLR", power=0.9, by_epoch=False)]
randomness = dict(seed=321)
default_hooks = dict(
    training=dict(type="BehVPTHook"),
    checkpoint=dict(type="CheckpointHook", by_epoch=False, interval=500, max_keep_ckpts=1),
)

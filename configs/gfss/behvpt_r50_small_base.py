# Stage 1 at a scale that two CPU cores allow.
_base_ = ["behvpt_r50_pascal_base.py", "_base_/protocols.py"]

protocol = _base_.small_protocol
model = dict(
    data_preprocessor=dict(size=(256, 256)),
    encoder=dict(frozen=["conv1", "bn1", "layer1", "layer2", "layer3", "layer4"]),
    depth=3,
    heads=4,
    hidden=512,
)
train_dataloader = dict(
    batch_size=8,
    num_workers=0,
    dataset=dict(
        pipeline=[
            dict(type="LoadImage"),
            dict(type="RandomResize", scale=(417, 417), ratio_range=(0.6, 1.3), keep_ratio=True),
            dict(type="RandomCrop", crop_size=(256, 256), cat_max_ratio=0.9),
            dict(type="RandomFlip", prob=0.5),
            dict(type="PackSegInputs"),
        ]
    ),
)
train_cfg = dict(max_iters=800)
optim_wrapper = dict(
    optimizer=dict(lr=4e-4, weight_decay=0.05),
    paramwise_cfg=dict(custom_keys={"decoder.laterals": dict(lr_mult=0.05)}),
)

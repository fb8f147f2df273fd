# Stage 2 at a scale that two CPU cores allow.
_base_ = ["behvpt_r50_small_base.py"]

protocol = dict(shots=5)
model = dict(novel=dict(base_checkpoint="work_dirs/behvpt_r50_small_base/iter_800.pth"))
train_dataloader = dict(batch_size=5, dataset=dict(role="supports"))
train_cfg = dict(max_iters=100)
optim_wrapper = dict(
    optimizer=dict(lr=5e-3, weight_decay=0.0),
    paramwise_cfg=dict(
        _delete_=True,
        custom_keys=dict(
            hcam=dict(lr_mult=0.1), background_head=dict(lr_mult=0.02), svf=dict(lr_mult=0.1)
        ),
    ),
)
default_hooks = dict(logger=dict(interval=20))

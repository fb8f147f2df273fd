# What stage 2 changes in the optimiser, at any scale.
stage2_optim_wrapper = dict(
    optimizer=dict(lr=5e-3, weight_decay=0.0),
    paramwise_cfg=dict(
        _delete_=True,
        custom_keys=dict(
            hcam=dict(lr_mult=0.1), background_head=dict(lr_mult=0.02), svf=dict(lr_mult=0.1)
        ),
    ),
)

# Masked-average prototypes, with no fine-tuning: the one step changes nothing.
_base_ = ["../behvpt_r50_small_5shot.py"]

model = dict(novel=dict(prototypes_only=True, hcam=False, background_head=False, svf_stages=()))
train_cfg = dict(max_iters=1)
optim_wrapper = dict(optimizer=dict(lr=0.0))
param_scheduler = None

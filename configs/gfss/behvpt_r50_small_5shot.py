# Stage 2 at a scale that two CPU cores allow.
_base_ = ["behvpt_r50_small_base.py", "_base_/stage2.py"]

protocol = dict(shots=5)
model = dict(novel=dict(base_checkpoint="work_dirs/behvpt_r50_small_base/iter_800.pth"))
train_dataloader = dict(batch_size=5, dataset=dict(role="supports"))
train_cfg = dict(max_iters=60)
optim_wrapper = _base_.stage2_optim_wrapper

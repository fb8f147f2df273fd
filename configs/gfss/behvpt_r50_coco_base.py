# Stage 1 at full scale. Not run.
_base_ = ["behvpt_r50_pascal_base.py", "_base_/protocols.py"]

protocol = _base_.coco_protocol
train_cfg = dict(max_iters=102600)  # 20 epochs
optim_wrapper = dict(optimizer=dict(weight_decay=0.05))

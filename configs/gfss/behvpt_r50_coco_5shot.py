# Stage 2 at full scale. Not run.
_base_ = ["behvpt_r50_pascal_5shot.py", "_base_/protocols.py"]

protocol = _base_.coco_protocol
model = dict(novel=dict(base_checkpoint="work_dirs/behvpt_r50_coco_base/iter_102600.pth"))
train_cfg = dict(max_iters=400)

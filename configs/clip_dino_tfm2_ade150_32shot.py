_base_ = ["_base_/hosts/clip_dino.py", "_base_/datasets/ade150.py", "_base_/tfm2.py"]

model = dict(decode_head=dict(cache=_base_.tfm2_cache))

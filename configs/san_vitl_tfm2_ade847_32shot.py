_base_ = ["_base_/hosts/san_vitl.py", "_base_/datasets/ade847.py", "_base_/tfm2.py"]

model = dict(decode_head=dict(cache=_base_.tfm2_cache))

_base_ = ["_base_/hosts/san_vitb.py", "_base_/datasets/pc459.py", "_base_/tfm2.py"]

model = dict(decode_head=dict(cache=_base_.tfm2_cache))

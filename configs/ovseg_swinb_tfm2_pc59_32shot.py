_base_ = ["_base_/hosts/ovseg_swinb.py", "_base_/datasets/pc59.py", "_base_/tfm2.py"]

model = dict(
    decode_head=dict(cache=_base_.tfm2_cache, host=dict(mask_threshold=0.4, crop_weight=0.6))
)

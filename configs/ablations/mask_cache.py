# Table 2, row 1.
_base_ = ["../san_vitb_tfm2_ade150_32shot.py"]

model = dict(decode_head=dict(cache=dict(refiners=[])))

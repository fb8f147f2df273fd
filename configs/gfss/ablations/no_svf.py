_base_ = ["../behvpt_r50_small_5shot.py"]

model = dict(novel=dict(svf_stages=()))

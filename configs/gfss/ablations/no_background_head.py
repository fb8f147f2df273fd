_base_ = ["../behvpt_r50_small_5shot.py"]

model = dict(novel=dict(background_head=False))

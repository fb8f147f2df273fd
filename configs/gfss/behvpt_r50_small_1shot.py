_base_ = ["behvpt_r50_small_5shot.py"]

protocol = dict(shots=1)

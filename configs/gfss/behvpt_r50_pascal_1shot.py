_base_ = ["behvpt_r50_pascal_5shot.py"]

protocol = dict(shots=1)

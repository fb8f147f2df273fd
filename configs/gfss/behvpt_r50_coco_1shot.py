_base_ = ["behvpt_r50_coco_5shot.py"]

protocol = dict(shots=1)

_base_ = ["clip_dino_kernel_coco_5shot.py"]

model = dict(decode_head=dict(cache=dict(type="TFM2Cache")))

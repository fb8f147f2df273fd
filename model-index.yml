Collections:
- Name: TFM2
  README: docs/model_zoo.md
Models:
- Name: san_vitb_tfm2_ade847_32shot
  In Collection: TFM2
  Config: configs/san_vitb_tfm2_ade847_32shot.py
  Results:
  - Task: Semantic Segmentation
    Dataset: ADE20K-847
    Metrics:
      mIoU (published): 13.8
- Name: san_vitb_tfm2_pc459_32shot
  In Collection: TFM2
  Config: configs/san_vitb_tfm2_pc459_32shot.py
  Results:
  - Task: Semantic Segmentation
    Dataset: PC-459
    Metrics:
      mIoU (published): 17.2
- Name: san_vitb_tfm2_ade150_32shot
  In Collection: TFM2
  Config: configs/san_vitb_tfm2_ade150_32shot.py
  Results:
  - Task: Semantic Segmentation
    Dataset: ADE20K-150
    Metrics:
      mIoU (published): 32.1
- Name: san_vitb_tfm2_pc59_32shot
  In Collection: TFM2
  Config: configs/san_vitb_tfm2_pc59_32shot.py
  Results:
  - Task: Semantic Segmentation
    Dataset: PC-59
    Metrics:
      mIoU (published): 57.0
- Name: san_vitl_tfm2_ade847_32shot
  In Collection: TFM2
  Config: configs/san_vitl_tfm2_ade847_32shot.py
  Results:
  - Task: Semantic Segmentation
    Dataset: ADE20K-847
    Metrics:
      mIoU (published): 16.2
- Name: san_vitl_tfm2_pc459_32shot
  In Collection: TFM2
  Config: configs/san_vitl_tfm2_pc459_32shot.py
  Results:
  - Task: Semantic Segmentation
    Dataset: PC-459
    Metrics:
      mIoU (published): 22.0
- Name: san_vitl_tfm2_ade150_32shot
  In Collection: TFM2
  Config: configs/san_vitl_tfm2_ade150_32shot.py
  Results:
  - Task: Semantic Segmentation
    Dataset: ADE20K-150
    Metrics:
      mIoU (published): 37.2
- Name: san_vitl_tfm2_pc59_32shot
  In Collection: TFM2
  Config: configs/san_vitl_tfm2_pc59_32shot.py
  Results:
  - Task: Semantic Segmentation
    Dataset: PC-59
    Metrics:
      mIoU (published): 60.7
- Name: simseg_r101c_tfm2_ade847_32shot
  In Collection: TFM2
  Config: configs/simseg_r101c_tfm2_ade847_32shot.py
  Results:
  - Task: Semantic Segmentation
    Dataset: ADE20K-847
    Metrics:
      mIoU (published): 7.0
- Name: simseg_r101c_tfm2_pc459_32shot
  In Collection: TFM2
  Config: configs/simseg_r101c_tfm2_pc459_32shot.py
  Results:
  - Task: Semantic Segmentation
    Dataset: PC-459
    Metrics:
      mIoU (published): 9.9
- Name: simseg_r101c_tfm2_ade150_32shot
  In Collection: TFM2
  Config: configs/simseg_r101c_tfm2_ade150_32shot.py
  Results:
  - Task: Semantic Segmentation
    Dataset: ADE20K-150
    Metrics:
      mIoU (published): 22.4
- Name: simseg_r101c_tfm2_pc59_32shot
  In Collection: TFM2
  Config: configs/simseg_r101c_tfm2_pc59_32shot.py
  Results:
  - Task: Semantic Segmentation
    Dataset: PC-59
    Metrics:
      mIoU (published): 50.4
- Name: ovseg_swinb_tfm2_ade847_32shot
  In Collection: TFM2
  Config: configs/ovseg_swinb_tfm2_ade847_32shot.py
  Results:
  - Task: Semantic Segmentation
    Dataset: ADE20K-847
    Metrics:
      mIoU (published): 9.5
- Name: ovseg_swinb_tfm2_pc459_32shot
  In Collection: TFM2
  Config: configs/ovseg_swinb_tfm2_pc459_32shot.py
  Results:
  - Task: Semantic Segmentation
    Dataset: PC-459
    Metrics:
      mIoU (published): 12.6
- Name: ovseg_swinb_tfm2_ade150_32shot
  In Collection: TFM2
  Config: configs/ovseg_swinb_tfm2_ade150_32shot.py
  Results:
  - Task: Semantic Segmentation
    Dataset: ADE20K-150
    Metrics:
      mIoU (published): 31.0
- Name: ovseg_swinb_tfm2_pc59_32shot
  In Collection: TFM2
  Config: configs/ovseg_swinb_tfm2_pc59_32shot.py
  Results:
  - Task: Semantic Segmentation
    Dataset: PC-59
    Metrics:
      mIoU (published): 58.1
- Name: clip_dino_host_coco133_0shot_measured
  In Collection: TFM2
  Config: configs/sweeps/small_sets.py
  Results:
  - Task: Semantic Segmentation
    Dataset: coco133
    Metrics:
      mIoU: 31.06
- Name: clip_dino_tfm2_coco133_32shot_measured
  In Collection: TFM2
  Config: configs/sweeps/small_sets.py
  Results:
  - Task: Semantic Segmentation
    Dataset: coco133
    Metrics:
      mIoU: 33.44
- Name: clip_dino_kernel_coco133_32shot_measured
  In Collection: TFM2
  Config: configs/sweeps/small_sets.py
  Results:
  - Task: Semantic Segmentation
    Dataset: coco133
    Metrics:
      mIoU: 40.43
- Name: clip_dino_host_voc21_0shot_measured
  In Collection: TFM2
  Config: configs/sweeps/small_sets.py
  Results:
  - Task: Semantic Segmentation
    Dataset: voc21
    Metrics:
      mIoU: 30.96
- Name: clip_dino_tfm2_voc21_32shot_measured
  In Collection: TFM2
  Config: configs/sweeps/small_sets.py
  Results:
  - Task: Semantic Segmentation
    Dataset: voc21
    Metrics:
      mIoU: 42.03
- Name: clip_dino_kernel_voc21_32shot_measured
  In Collection: TFM2
  Config: configs/sweeps/small_sets.py
  Results:
  - Task: Semantic Segmentation
    Dataset: voc21
    Metrics:
      mIoU: 74.87
- Name: clip_dino_host_camvid11_0shot_measured
  In Collection: TFM2
  Config: configs/sweeps/small_sets.py
  Results:
  - Task: Semantic Segmentation
    Dataset: camvid11
    Metrics:
      mIoU: 39.08
- Name: clip_dino_tfm2_camvid11_32shot_measured
  In Collection: TFM2
  Config: configs/sweeps/small_sets.py
  Results:
  - Task: Semantic Segmentation
    Dataset: camvid11
    Metrics:
      mIoU: 46.93
- Name: clip_dino_kernel_camvid11_32shot_measured
  In Collection: TFM2
  Config: configs/sweeps/small_sets.py
  Results:
  - Task: Semantic Segmentation
    Dataset: camvid11
    Metrics:
      mIoU: 61.7
- Name: clip_dino_host_clothing59_0shot_measured
  In Collection: TFM2
  Config: configs/sweeps/small_sets.py
  Results:
  - Task: Semantic Segmentation
    Dataset: clothing59
    Metrics:
      mIoU: 10.45
- Name: clip_dino_tfm2_clothing59_32shot_measured
  In Collection: TFM2
  Config: configs/sweeps/small_sets.py
  Results:
  - Task: Semantic Segmentation
    Dataset: clothing59
    Metrics:
      mIoU: 15.96
- Name: clip_dino_kernel_clothing59_32shot_measured
  In Collection: TFM2
  Config: configs/sweeps/small_sets.py
  Results:
  - Task: Semantic Segmentation
    Dataset: clothing59
    Metrics:
      mIoU: 23.6

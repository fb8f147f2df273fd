# Replacements for `protocol`.
_coco = dict(type="ListDataset", data_root="data/coco", classes="coco81")
coco_protocol = dict(
    benchmark="coco",
    max_queries=10000,
    train=dict(**_coco, list_file="lists/train.txt"),
    val=dict(**_coco, list_file="lists/val.txt"),
)

# A small subset of VOC, whose validation split is too small to give up supports.
_small = dict(_delete_=True, type="FolderDataset", data_root="data/voc21", classes="voc21")
small_protocol = dict(
    fold=3,
    seed=0,
    supports_from="train",
    train=dict(**_small, images="images/train", labels="labels/train"),
    val=dict(**_small, images="images/val", labels="labels/val"),
)

# The paper's Table 2: four rows by five numbers of shots.
_base_ = ["../san_vitb_tfm2_ade150_32shot.py"]

sweep = dict(
    rows=dict(
        mask_cache=dict(config="ablations/mask_cache"),
        dynamic_filter=dict(config="ablations/dynamic_filter"),
        channel_reduction=dict(config="ablations/channel_reduction"),
        tfm2=dict(config="san_vitb_tfm2_ade150_32shot"),
    )
)

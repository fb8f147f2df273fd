# The printed equations alone, without our normalisations.
_base_ = ["../san_vitb_tfm2_ade150_32shot.py"]

model = dict(
    decode_head=dict(
        cache=dict(
            refiners=[
                dict(type="DynamicFilter"),
                dict(type="ChannelReduction", renormalize=False),
                dict(type="FeatureAlignment"),
            ],
            normalize_keys=False,
            match_range=False,
        )
    )
)

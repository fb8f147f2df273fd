# TFM² with the cosines of Eq. 14 multiplied by 10.
_base_ = ["../san_vitb_tfm2_ade150_32shot.py"]

model = dict(
    decode_head=dict(
        cache=dict(
            refiners=[
                dict(type="DynamicFilter"),
                dict(type="ChannelReduction"),
                dict(type="FeatureAlignment", cosine_scale=10.0),
            ]
        )
    )
)

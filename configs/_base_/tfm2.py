_base_ = ["runtime.py"]

tfm2_cache = dict(
    type="TFM2Cache",
    refiners=[
        dict(type="DynamicFilter", min_shots=16),
        dict(type="ChannelReduction", balance=0.7, ratio=0.5),  # λ1 and C' / C
        dict(type="FeatureAlignment", smoothing=0.1, cosine_scale=1.0),  # λ2
    ],
    host_weight=0.5,  # λ3
)

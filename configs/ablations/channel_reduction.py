# Table 2, row 3. Row 4 is the flagship itself.
_base_ = ["../san_vitb_tfm2_ade150_32shot.py"]

model = dict(
    decode_head=dict(
        cache=dict(refiners=[dict(type="DynamicFilter"), dict(type="ChannelReduction")])
    )
)

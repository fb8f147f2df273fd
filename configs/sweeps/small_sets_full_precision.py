# What reduced precision costs in accuracy.
_base_ = ["small_sets.py"]

model = dict(decode_head=dict(host=dict(precision="full", remember_tokens=False)))
sweep = dict(
    shots=(8,),
    seeds=(0,),
    rows=dict(
        _delete_=True,
        tfm2=dict(cache=dict(type="TFM2Cache")),
        kernel=dict(cache=dict(type="KernelCache")),
    ),
)

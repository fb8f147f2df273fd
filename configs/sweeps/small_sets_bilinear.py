# An ablation of the host: the default proposals, enlarged bilinearly.
_base_ = ["small_sets.py"]

model = dict(decode_head=dict(host=dict(doublings=0)))
sweep = dict(shots=(32,), rows=dict(_delete_=True, kernel=dict(cache=dict(type="KernelCache"))))

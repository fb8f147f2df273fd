# The kernel cache on SAN. Its accuracy is unmeasured.
_base_ = ["san_vitb_tfm2_ade150_32shot.py"]

model = dict(decode_head=dict(cache=dict(_delete_=True, type="KernelCache")))

# Stage 1 with a single background prompt. Its stage 2 needs the same setting. Not run.
_base_ = ["../behvpt_r50_small_base.py"]

model = dict(background_prompts=False)

test_dataloader = dict(
    num_workers=8, dataset=dict(type="BenchmarkDataset", name="ade847", split="validation")
)

# ESANet R34-NBt1D on Cityscapes. `--model.depth false` gives the one-encoder network.
model:
  class_path: wscn.models.ESANet
  init_args:
    bins: [1, 2, 4, 8]
    max_depth: 300.0
dataset:
  class_path: wscn.datasets.Cityscapes
data: data/cityscapes
train:
  epochs: 500
  repeats: 1
  batch_size: 8
  optimizer: sgd
  learning_rate: 0.01
  weight_decay: 0.0001
  schedule: cosine  # with the warm-up, one cycle
  warmup: 0.1
loss:
  class_weights: median_frequency
projection:
  max_depth: 300.0  # for the reported coverage, and for --cloud
images:
  zoom: [0.5, 2.0]

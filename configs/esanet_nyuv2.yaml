# ESANet R34-NBt1D on NYUv2. `--model.depth false` gives the one-encoder network.
model:
  class_path: wscn.models.ESANet
  init_args:
    bins: [1, 5]
dataset:
  class_path: wscn.datasets.NYUv2
  init_args:
    classes: 40
data: data/nyuv2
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
images:
  size: [640, 480]
  zoom: [1.0, 1.4]

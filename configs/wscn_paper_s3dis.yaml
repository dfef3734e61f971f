# WSCN as An and Cho (2023) describe it. Where the paper is silent (the cell size, the crops, the kind of
# augmentation, how far the rate drops), the project's defaults stand.
model:
  class_path: wscn.models.WSCN
  init_args:
    smooth: false
    weighting: ratio  # n / N
    stem: 256  # the layer sizes [256 128 64 32 64 128 256], taken as widths
    widths: [128, 64, 32, 64, 128, 256]
    residual: false
    dpa_stages: []
dataset:
  class_path: wscn.datasets.S3DIS
data: data/s3dis
train:
  epochs: 100
  repeats: 30
  batch_size: 32
  optimizer: sgd
  learning_rate: 0.1
  momentum: 0.9
  weight_decay: 1.0e-4
  schedule: plateau
  warmup: 0.0
loss:
  class_weights: none
augment:
  mix: 0.0
  thin: 0.0

# The MinkowskiNet baseline: MinkUNet34C at 5 cm. `--model.variant 14A` or `18A` gives the smaller ones, and
# `--model.backend minkowski` runs it on MinkowskiEngine.
model:
  class_path: wscn.models.MinkUNet
  init_args:
    variant: 34C
    voxel_size: 0.05
dataset:
  class_path: wscn.datasets.S3DIS
data: data/s3dis
train:
  epochs: 100
  repeats: 30
  batch_size: 2
  optimizer: adamw
  learning_rate: 0.003
  weight_decay: 0.05
loss:
  class_weights: inverse_sqrt
augment:
  crop: 6.0
  mix: 0.3

# PointNet as released for S3DIS, with its recipe: 1 m blocks of 4096 points and no augmentation.
# `--model.t_nets true` gives the paper's general segmentation network.
model:
  class_path: wscn.models.PointNet
dataset:
  class_path: wscn.datasets.S3DIS
data: data/s3dis
train:
  epochs: 50
  repeats: 90  # blocks per room, about what its half-metre stride yields
  batch_size: 24
  optimizer: adam
  learning_rate: 0.001
  weight_decay: 0.0
  schedule: step
  decay: 0.5
  decay_steps: 12500  # 300,000 blocks
  warmup: 0.0
loss:
  class_weights: none
augment:
  crop: 1.0
  max_points: 4096
  thin: 0.0
  mix: 0.0
  yaw: 0.0
  flip: false
  tilt: 0.0
  scale: 0.0
  lift: 0.0
  jitter: 0.0
  contrast: 0.0
  brightness: 0.0
  tint: 0.0
  colour_noise: 0.0
  colour_drop: 0.0

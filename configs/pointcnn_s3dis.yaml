# PointCNN with its S3DIS recipe: 1.5 m blocks of 2048 points, turned by a few degrees.
model:
  class_path: wscn.models.PointCNN
dataset:
  class_path: wscn.datasets.S3DIS
data: data/s3dis
train:
  epochs: 1024
  repeats: 30  # blocks per room
  batch_size: 16
  optimizer: adam
  learning_rate: 0.001
  weight_decay: 1.0e-8
  schedule: step
  decay: 0.8
  decay_steps: 5000
  warmup: 0.0
loss:
  class_weights: none
augment:
  crop: 1.5
  max_points: 2048
  thin: 0.0
  mix: 0.0
  yaw: 5.6
  flip: false
  tilt: 0.0
  scale: 0.001
  lift: 0.0
  jitter: 0.0
  contrast: 0.0
  brightness: 0.0
  tint: 0.0
  colour_noise: 0.0
  colour_drop: 0.0

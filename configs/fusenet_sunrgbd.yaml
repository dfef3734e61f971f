# FuseNet with encoder-decoder fusion on SUN RGB-D, by Sohn and Ho's recipe.
model:
  class_path: wscn.models.FuseNet
  init_args:
    fusion: all  # or partial, or none
    depth: hha  # or raw
    normalise: true
    pretrained: vgg16_bn.tv_in1k
dataset:
  class_path: wscn.datasets.SUNRGBD
data: data/sunrgbd
train:
  epochs: 100
  repeats: 1
  batch_size: 4
  optimizer: sgd
  learning_rate: 0.00001
  momentum: 0.99
  weight_decay: 0.0005
  schedule: constant
  warmup: 0.0
loss:
  class_weights: none
images:
  size: [320, 240]
  recolour: 0.0

# STDC2-Seg75 with criss-cross DPA on Cityscapes, by Woo's recipe. `--model.dpa []` gives the plain host.
model:
  class_path: wscn.models.STDC
  init_args:
    version: 2
    dpa: [depth, x, y]
    max_depth: 150.0
dataset:
  class_path: wscn.datasets.Cityscapes
data: data/cityscapes
projection:
  max_depth: 300.0  # for the reported coverage, and for --cloud
train:
  steps: 60000
  batch_size: 48
  sync_norm: true
  optimizer: sgd
  learning_rate: 0.01
  weight_decay: 0.0005
  schedule: poly
  warmup: 0.0
loss:
  class_weights: none
  ohem: true
images:
  inference_scale: 0.75
  zoom: [0.25, 1.5]
  crop: [1024, 512]
  recolour: 0.0

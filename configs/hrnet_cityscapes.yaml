# HRNetV2-W48 with criss-cross DPA on Cityscapes, by Woo's recipe. `--model.dpa []` gives the plain host.
model:
  class_path: wscn.models.HRNet
  init_args:
    variant: w48
    pretrained: hrnet_w48.ms_in1k
    dpa: [depth, x, y]
    max_depth: 150.0
dataset:
  class_path: wscn.datasets.Cityscapes
data: data/cityscapes
projection:
  max_depth: 300.0  # for the reported coverage, and for --cloud
train:
  steps: 120000
  batch_size: 12
  sync_norm: true
  optimizer: sgd
  learning_rate: 0.01
  weight_decay: 0.0005
  schedule: poly
  warmup: 0.0
loss:
  class_weights: none
  ohem: false
images:
  zoom: [0.5, 2.0]
  crop: [1024, 512]
  recolour: 0.0

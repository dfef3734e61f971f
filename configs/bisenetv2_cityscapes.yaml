# BiSeNetV2 with criss-cross DPA on Cityscapes, by Woo's recipe. `--model.dpa []` gives the plain host.
model:
  class_path: wscn.models.BiSeNetV2
  init_args:
    dpa: [depth, x, y]
    max_depth: 150.0
dataset:
  class_path: wscn.datasets.Cityscapes
data: data/cityscapes
projection:
  max_depth: 300.0  # for the reported coverage, and for --cloud
train:
  steps: 150000
  batch_size: 16
  sync_norm: true
  optimizer: sgd
  learning_rate: 0.005
  weight_decay: 0.0005
  schedule: poly
  warmup: 0.0
loss:
  class_weights: none
  ohem: true
images:
  zoom: [0.5, 2.0]
  crop: [1024, 512]
  recolour: 0.0

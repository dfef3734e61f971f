# DeepLabv3+ on CamVid, as Kim et al. trained it for edge refinement. They give no batch size or length.
model:
  class_path: wscn.models.DeepLabV3Plus
  init_args:
    pretrained: resnet50.a1_in1k
dataset:
  class_path: wscn.datasets.CamVid
data: data/camvid
train:
  epochs: 100
  repeats: 1
  batch_size: 8
  optimizer: adam
  learning_rate: 0.0001
  weight_decay: 0.0
  schedule: constant
  warmup: 0.0
loss:
  class_weights: none
images:
  crop: [256, 256]
  recolour: 0.0

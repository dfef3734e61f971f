# GLPDepth on NYUv2, by the paper's recipe. It trained on 24,231 frames; 30 repeats of the 795 labelled ones make as many.
model:
  class_path: wscn.models.GLPDepth
  init_args:
    max_depth: 10.0
    pretrained: nvidia/mit-b4
dataset:
  class_path: wscn.datasets.NYUv2
data: data/nyuv2
eigen_crop: true
train:
  epochs: 25
  repeats: 30
  batch_size: 12
  optimizer: adam
  learning_rate: 0.0001
  weight_decay: 0.0
  schedule: peak
  floor: 0.3
  warmup: 0.0
images:
  size: [640, 480]
  crop: [576, 448]
  hue: 20.0
  cut_depth: 0.25

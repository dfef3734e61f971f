# Our WSCN recipe. In full it suits the whole data set on a GPU; `--minutes` fits it to a laptop.
# docs/results.md has the experiments behind these choices.
model:
  class_path: wscn.models.WSCN
  init_args:
    voxel_size: 0.05
    weighting: robust
    stem: 32
    widths: [32, 64, 96, 128, 96, 64, 48, 32]
    dpa_stages: [2, 3, 4, 5]  # distance attention on the cells of 20 cm and wider
    dpa_neighbourhood: cross
    dpa_reach: 8
dataset:
  class_path: wscn.datasets.S3DIS
data: data/s3dis
train:
  epochs: 100
  repeats: 30
  batch_size: 2
  optimizer: muon
  learning_rate: 0.008
  weight_decay: 0.12
  schedule: cosine
loss:
  class_weights: inverse_fourth_root
augment:
  crop: 6.0
  max_points: 400000  # a raw room has a million; this still leaves about ten in a voxel
  thin: 0.5
  thin_to: 0.15
  mix: 0.3
  square: 0.75  # the other quarter turn freely, for scans whose walls are not along the axes
  scale: 0.15
  colour_drop: 0.1

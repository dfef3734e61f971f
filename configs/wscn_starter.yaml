# The starter model: wscn_s3dis, fine-tuned for scans that are unlike S3DIS. See wscn/starter/README.md.
model:
  class_path: wscn.models.WSCN
  init_args:
    dpa_stages: [2, 3, 4, 5]
    dpa_reach: 8
dataset:
  class_path: wscn.datasets.S3DIS
  init_args:
    generated: 6  # some of them far denser than the real ones
data: data/s3dis
init: runs/wscn_s3dis
train:
  optimizer: muon
  learning_rate: 0.003
  weight_decay: 0.1
loss:
  class_weights: inverse_fourth_root
augment:
  thin: 0.5
  thin_to: 0.1
  mix: 0.1
  square: 0.5
  tilt: 2.0
  scale: 0.15
  lift: 0.1
  upstairs: 0.25
  jitter: 0.008
  colour_drop: 0.35

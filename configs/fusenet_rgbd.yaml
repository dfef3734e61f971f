# FuseNet at a quarter of its width on your own indoor RGB-D frames, sized for a CPU. The layout is wscn_rgbd.yaml's.
model:
  class_path: wscn.models.FuseNet
  init_args:
    width: 16
    dropout: 0.0
    depth: hha
    normalise: true
dataset:
  class_path: wscn.datasets.FrameFolder
  init_args:
    # By the number in the label images. These are NYUv2's 13; put your own here.
    classes: {1: bed, 2: books, 3: ceiling, 4: chair, 5: floor, 6: furniture, 7: objects, 8: picture, 9: sofa,
              10: table, 11: tv, 12: wall, 13: window}
data: data/rgbd
train:
  epochs: 50
  repeats: 2
  batch_size: 8
  optimizer: adamw
  learning_rate: 0.003
  weight_decay: 0.05
images:
  size: [160, 120]
  zoom: [1.0, 1.3]

# STDC1 with criss-cross DPA on your own indoor RGB-D frames, sized for a CPU. The layout is wscn_rgbd.yaml's.
model:
  class_path: wscn.models.STDC
  init_args:
    dpa: [depth, x, y]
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
  learning_rate: 0.002
  weight_decay: 0.05
loss:
  ohem: true
images:
  size: [320, 240]
  zoom: [0.9, 1.3]
  crop: [256, 192]

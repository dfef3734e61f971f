# DeepLabv3+ from ImageNet weights on your own photographs: train/ and test/ with images/ and labels/.
model:
  class_path: wscn.models.DeepLabV3Plus
  init_args:
    pretrained: resnet50.a1_in1k
dataset:
  class_path: wscn.datasets.FrameFolder
  init_args:
    # By the number in the label images. These are NYUv2's 13; put your own here.
    classes: {1: bed, 2: books, 3: ceiling, 4: chair, 5: floor, 6: furniture, 7: objects, 8: picture, 9: sofa,
              10: table, 11: tv, 12: wall, 13: window}
    has_depth: false
data: data/images
train:
  epochs: 50
  repeats: 2
  batch_size: 4
  optimizer: adamw
  learning_rate: 0.0005
  weight_decay: 0.05
images:
  size: [320, 240]
  zoom: [0.9, 1.3]
  crop: [224, 192]

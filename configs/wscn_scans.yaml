# WSCN on your own labelled scans, set up for aerial LAS. Change the classes, and for rooms use
# --model.voxel_size 0.05 --augment.crop 6 --augment.lift 0.05 --augment.jitter 0.005.
# The network is the starter model's, so `--init starter` fits it.
model:
  class_path: wscn.models.WSCN
  init_args:
    voxel_size: 0.5  # once or twice the spacing of the points
    dpa_stages: [2, 3, 4, 5]
    dpa_reach: 8
dataset:
  class_path: wscn.datasets.ScanFolder
  init_args:
    label_field: classification
    # By the number in that field. Equal names are merged; these are the usual ASPRS codes.
    classes: {1: unclassified, 2: ground, 3: vegetation, 4: vegetation, 5: vegetation, 6: building, 9: water,
              17: bridge}
    ignore: [0, 7, 18]  # never classified, and noise
data: data/scans
train:
  epochs: 100
  repeats: 100
  batch_size: 2
  optimizer: muon
  learning_rate: 0.004
  weight_decay: 0.05
augment:
  crop: 40.0  # about 100 cells
  mix: 0.0
  thin_to: 0.3
  lift: 20.0  # terrain is not level, so height above the lowest point must not decide the class
  jitter: 0.02
  colour_drop: 0.2

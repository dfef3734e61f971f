model:
  class_path: wscn.models.WSCN
dataset:
  class_path: wscn.datasets.S3DIS
data: data/s3dis

"""Area 5 figures as printed in An and Cho (2023), in percent. They are context, never this project's results."""

SOURCE = "published by An and Cho (2023) for the full S3DIS Area 5; not measured here"

CLASSES = "ceiling floor wall beam column window door table chair sofa bookcase board clutter"
AREA_5 = {  # mAcc, mIoU, then IoU by class
    "PointNet": (49.0, 41.1, 88.8, 97.3, 69.8, 0.1, 3.9, 46.3, 10.8, 59.0, 52.6, 5.9, 40.3, 26.4, 33.2),
    "PointCNN": (63.9, 57.3, 92.3, 98.2, 79.4, 0.0, 17.6, 22.8, 62.1, 74.4, 80.6, 31.7, 66.7, 62.1, 56.7),
    "MinkowskiNet": (71.7, 65.4, 91.8, 98.7, 86.2, 0.0, 34.1, 48.9, 62.4, 81.6, 89.8, 47.2, 74.9, 74.4, 58.6),
    "WSCN": (72.0, 65.6, 90.2, 97.3, 81.9, 0.1, 23.5, 60.1, 60.4, 89.9, 78.5, 73.8, 74.9, 70.0, 52.2),
}

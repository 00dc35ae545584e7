workspace(name = "detection_ops")

SSD = """model { ssd {
  num_classes: 90
  image_resizer { fixed_shape_resizer { height: 75 width: 90 } }
  feature_extractor { type: "ssd_mobilenet_v2" min_depth: 16 }
  box_coder { faster_rcnn_box_coder { y_scale: 8 x_scale: 7.0 height_scale: 4e0 } }
  matcher { argmax_matcher { matched_threshold: .6 unmatched_threshold: 0.4f } }
  similarity_calculator { iou_similarity {} }
  anchor_generator { ssd_anchor_generator {
    num_layers: 4 min_scale: 0.15 aspect_ratios: [1, 2] aspect_ratios: 0.5 height_stride: 16 } }
  normalize_loc_loss_by_codesize: True
  loss {
    classification_loss { weighted_sigmoid {} }
    localization_loss { weighted_smooth_l1 { delta: 0.5 } }
    hard_example_miner { max_negatives_per_positive: 3 min_negatives_per_image: 2 }
    classification_weight: 2, localization_weight: 3;
  }
  post_processing {
    batch_non_max_suppression { score_threshold: 1e-8 iou_threshold: 0.45 max_total_detections: 7 }
    score_converter: SIGMOID
  }
} }
train_config {
  batch_size: 4
  num_steps: 6
  data_augmentation_options { ssd_random_crop {} }
  fine_tune_checkpoint: "PATH_TO_BE_CONFIGURED/ckpt-0"
  gradient_clipping_by_norm: 10
  optimizer {
    momentum_optimizer {
      momentum_optimizer_value: 0.8
      learning_rate { constant_learning_rate { learning_rate: 0.01 } }
    }
    use_moving_average: false
  }
}
"""


def reader(name, path, label_map):
    return f'''{name} {{
      label_map_path: "{label_map}" tf_record_input_reader {{ input_path: "{path}" }}
    }}\n'''

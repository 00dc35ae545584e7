"""Packaging. The ready pipelines of configs/ are installed as detection_ops.configs."""

import re
from pathlib import Path

from setuptools import find_packages, setup

HERE = Path(__file__).parent
SOURCE = (HERE / "detection_ops" / "__init__.py").read_text(encoding="utf-8")

setup(
    name="detection-ops",
    version=re.findall(r'__version__ = "(.+)"', SOURCE)[0],
    description="The input side of object detection for TensorFlow 2 and Keras 3",
    long_description=(HERE / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    python_requires=">=3.10",
    packages=[*find_packages(include=["detection_ops*"]), "detection_ops.configs"],
    package_dir={"detection_ops.configs": "configs"},
    package_data={"": ["*.pbtxt", "*.pyi", "*.html", "py.typed"]},
    install_requires=[
        "absl-py>=1.0",
        "chardet>=7.7",
        "defusedxml>=0.7",
        "flatbuffers>=23.5",
        "google-crc32c>=1.5",
        "hotcoco>=1.3,<2",
        "jinja2>=3.0",
        "keras>=3.10",
        "loky>=3.4",
        "msgspec>=0.19",
        "numpy>=1.23",
        "opencv-python-headless>=4.11",
        "pillow>=10.1",
        "protobuf>=3.20.3",
        "pyyaml>=6.0",
        "simplejpeg>=1.8",
        "tensorflow>=2.16",
        "tqdm>=4.60",
    ],
    extras_require={
        "docs": ["albumentations>=2.0.8", "mkdocs>=1.6,<2", "mkdocs-material>=9.5"],
        # keras-hub 0.32 does not import on Keras 3.16.0.
        "example": ["keras-hub>=0.32,<0.33", "keras==3.15.1", "huggingface-hub", "safetensors"],
        # tensorflow-io's compiled ops load on TensorFlow 2.16 and 2.17 only.
        "io": ["tensorflow-io==0.37.1", "tensorflow>=2.16,<2.18"],
        "lint": ["mypy~=2.5.0", "ruff~=0.17.8", "types-protobuf", "types-PyYAML", "types-tqdm"],
        "litert": ["ai-edge-litert"],
        "onnx": ["onnxruntime>=1.17", "tf2onnx>=1.17"],
        "parquet": ["pyarrow>=14"],
        "train": ["huggingface-hub>=0.20", "safetensors>=0.4"],
        "test": [
            "pytest>=8",
            "pytest-xdist",
            "ai-edge-litert",
            "albumentations>=2.0.8",
            "jax",
            "onnxruntime",
            "tf2onnx>=1.17",
            "pycocotools>=2.0.7",
            "safetensors",
            "scipy",
            "shapely",
            "datasets",
            "tensorflow-datasets",
            "importlib-resources",  # tensorflow-datasets imports it without asking for it.
        ],
    },
    entry_points={"console_scripts": ["detection-ops = detection_ops.cli.main:main"]},
)

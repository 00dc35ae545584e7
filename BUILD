# Third-party packages come from the python3 on PATH: activate the .venv that `make test` makes.

package(default_visibility = ["//visibility:public"])

filegroup(
    name = "ready_configs",
    srcs = glob(["configs/*.pbtxt"]),
)

py_library(
    name = "library",
    srcs = glob(["detection_ops/**/*.py"]),
    data = [":ready_configs"] + glob(["detection_ops/**/*.html"]),
    imports = ["."],
)

py_binary(
    name = "detection-ops",
    srcs = ["tools/main.py"],
    legacy_create_init = False,
    main = "tools/main.py",
    deps = [":library"],
)

py_library(
    name = "test_support",
    testonly = True,
    srcs = glob(["tests/**/*.py"]),
    data = ["pyproject.toml"] + glob(["tests/recorded/*", "tests/release/stored/**"]),
    deps = [":library"],
)

# One target for each test file, such as //:ops/test_boxes, tagged with its folder.
[
    py_test(
        name = path[len("tests/"):-len(".py")],
        size = "large",
        srcs = ["tools/run_pytest.py"],
        args = [path],
        legacy_create_init = False,
        main = "tools/run_pytest.py",
        tags = [path.split("/")[1]],
        deps = [":test_support"],
    )
    for path in glob(
        ["tests/*/test_*.py"],
        # These read benchmarks/, docs/ or examples/ from a checkout.
        exclude = ["tests/benchmarks/*", "tests/project/*"],
    )
]
